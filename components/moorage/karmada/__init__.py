"""The Karmada control plane and its members: install, join, upgrade, rebuild and leave."""
