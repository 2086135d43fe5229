"""Everything that talks to a cluster or to the state."""
