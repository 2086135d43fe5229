"""Read the control plane, and join and unjoin its members."""
