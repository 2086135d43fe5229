"""Karmada in the sandbox: started by its Helm release, as its own programs or as a stand-in."""
