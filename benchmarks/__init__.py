"""Measures moorage and its peers in one run. docs/performance.md has the last table."""
