"""Play a run over what is live, and find what it takes away."""
