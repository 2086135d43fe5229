# A made-up shop in west, shortened from what `kubectl get -o yaml` prints.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: web
    namespace: shop
    annotations: {deployment.kubernetes.io/revision: "7"}
  spec:
    replicas: 4
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers:
        - name: web
          image: shop/web:2.4
          envFrom: [{secretRef: {name: payments}}]
  status: {replicas: 4, readyReplicas: 4}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec:
    type: NodePort
    clusterIP: 10.0.14.7
    selector: {app: web}
    ports: [{name: http, port: 80, nodePort: 30080}]
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: cache
    namespace: shop
    annotations: {meta.helm.sh/release-name: cache}
  spec:
    replicas: 1
    selector: {matchLabels: {app: cache}}
    template:
      metadata: {labels: {app: cache}}
      spec:
        containers: [{name: cache, image: "valkey:8"}]
