# Only the values that the sandbox acts on. Others are accepted and ignored, as Helm does.
installMode: host
karmadaImageVersion: latest
systemNamespace: karmada-system
certs: {mode: auto, custom: {}}
apiServer: {serviceType: ClusterIP, nodePort: 0, serviceAnnotations: {}, replicaCount: 1, podAnnotations: {}}
etcd:
  internal:
    storageType: hostPath
    pvc: {storageClass: "", size: ""}
controllerManager: {image: {tag: latest}, extraCommandArgs: {}}
scheduler: {image: {tag: latest}}
webhook: {image: {tag: latest}}
aggregatedApiServer: {image: {tag: latest}}
agent:
  clusterName: ""
  clusterEndpoint: ""
  kubeconfig: {}
  replicaCount: 1
  podAnnotations: {}
  image: {tag: latest}
