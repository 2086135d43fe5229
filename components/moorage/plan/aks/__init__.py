"""The plan for AKS clusters and their pools."""
