"""What Kubernetes and Karmada do with an object, as pure functions."""
