# For the sandbox: ./dev up, then ./dev pulumi up. Paths are relative to this folder.
config:
  moorage:clusters:
    host:
      kubeconfig: {context: host}
    west:
      kubeconfig: {context: west}
      join: push
    east:
      kubeconfig: {context: east}
      join: push
    edge:
      kubeconfig: {context: edge}
      join: pull
  moorage:controlPlane:
    host: host
    version: v1.18.1
    endpoint: https://127.0.0.1:32443
    service: {type: NodePort, nodePort: 32443}
    chart: ../sandbox/chart
  moorage:workloads: dev/workloads.yaml
