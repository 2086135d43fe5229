"""A platform engineer's first day with moorage, on the sandbox."""
