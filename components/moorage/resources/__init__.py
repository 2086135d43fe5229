"""Components that register what a plan decided."""
