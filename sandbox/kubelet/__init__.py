"""The third level: a host with a real kubelet, on which Karmada's real chart installs."""
