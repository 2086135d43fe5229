# For discover, promote, review, status and `pulumi preview`. Add your own custom resources.
# It reads no Secret, so a review lists the Secrets that a workload needs as not checked.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-reader
rules:
  - apiGroups: [""]
    resources:
      - configmaps
      - endpoints
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [get, list]
  - apiGroups:
      - admissionregistration.k8s.io
      - apiextensions.k8s.io
      - apiregistration.k8s.io
      - apps
      - autoscaling
      - batch
      - certificates.k8s.io
      - coordination.k8s.io
      - discovery.k8s.io
      - flowcontrol.apiserver.k8s.io
      - networking.k8s.io
      - node.k8s.io
      - policy
      - rbac.authorization.k8s.io
      - resource.k8s.io
      - scheduling.k8s.io
      - secrets-store.csi.x-k8s.io
      - storage.k8s.io
    resources: ["*"]
    verbs: [get, list]
