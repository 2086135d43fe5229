"""Read, rehearse, write and await workloads."""
