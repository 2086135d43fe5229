"""`vendor`: render charts and overlays into the files."""
