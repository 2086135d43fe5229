"""Holds only `dynamic`, which Pulumi's state names by this path."""
