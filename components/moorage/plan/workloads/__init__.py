"""The plan for workloads."""
