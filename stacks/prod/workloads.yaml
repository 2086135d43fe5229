web:
  manifests: prod/workloads/web.yaml
  mode: federated
  placement:
    weights: {west: 2, east: 1}
  scheduling: {pool: apps}
