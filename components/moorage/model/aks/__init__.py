"""What the files say about AKS clusters and their pools."""
