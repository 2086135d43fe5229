"""AKS clusters and their node pools: discovery, specs, the plan and its resources."""
