"""Karmada's own policy documents: whether they are valid, and what they would do."""
