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
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [get, list]
  - apiGroups:
      - apiextensions.k8s.io
      - apps
      - autoscaling
      - batch
      - networking.k8s.io
      - policy
      - rbac.authorization.k8s.io
      - storage.k8s.io
    resources: ["*"]
    verbs: [get, list]
