"""Read AKS clusters with the Azure SDK."""
