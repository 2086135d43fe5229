"""The plan for the control plane and its members."""
