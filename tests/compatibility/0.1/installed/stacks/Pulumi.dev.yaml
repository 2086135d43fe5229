config:
  moorage:clusters:
    host:
      kubeconfig:
        context: host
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
        id: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/fleet/providers/Microsoft.ContainerService/managedClusters/installed
        mode: managed
        spec: dev/clusters/azure.yaml
  moorage:controlPlane:
    host: host
    version: v1.18.1
    endpoint: @endpoint@
    service:
      type: NodePort
    chart: @chart@
    timeoutSeconds: 120
  moorage:waitSeconds: 90
  moorage:workloads: dev/workloads.yaml
