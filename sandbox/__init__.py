"""A local fleet for the demo and the tests. The moorage package knows nothing of it."""
