"""A stand-in for Karmada's controllers, strict wherever a pod's survival depends on it."""
