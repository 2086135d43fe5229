config:
  moorage:clusters:
    west:
      kubeconfig:
        context: west
      join: push
    east:
      kubeconfig:
        context: east
      join: pull
      evacuate: true
    edge:
      kubeconfig:
        context: edge
      join: push
  moorage:controlPlane:
    kubeconfig:
      path: @path@
  moorage:waitSeconds: 90
  moorage:stages:
  - name: canary
    clusters:
    - edge
  - name: rest
    clusters:
    - west
    - east
    approval: true
  moorage:workloads: dev/workloads.yaml
