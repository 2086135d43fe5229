"""What the files say about the Karmada control plane."""
