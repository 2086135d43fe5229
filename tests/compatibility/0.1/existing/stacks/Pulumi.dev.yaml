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
    azure:
      aks:
        id: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/fleet/providers/Microsoft.ContainerService/managedClusters/stored
        mode: managed
        spec: dev/clusters/azure.yaml
  moorage:controlPlane:
    kubeconfig:
      path: @path@
  moorage:waitSeconds: 90
  moorage:workloads: dev/workloads.yaml
