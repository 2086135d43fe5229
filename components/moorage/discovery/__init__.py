"""From running objects to files."""
