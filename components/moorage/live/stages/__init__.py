"""Take a change through its gates, and back."""
