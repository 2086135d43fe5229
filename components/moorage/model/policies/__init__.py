"""Karmada's policies: the documents that users write, and those that moorage generates."""
