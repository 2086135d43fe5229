hello:
  manifests: dev/workloads/hello.yaml
  mode: federated
  placement:
    weights: {west: 3, east: 2, edge: 1}
  scheduling: {pool: apps}
  overrides:
    edge:
      scheduling: {pool: null}
