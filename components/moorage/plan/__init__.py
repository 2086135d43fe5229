"""Deciding, by pure functions over the model, live facts and last applied state."""
