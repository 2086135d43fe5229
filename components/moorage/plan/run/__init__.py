"""A run as data: the operations that carry out a plan, in their order."""
