"""A plan in words, for terminals, pull requests and programs."""
