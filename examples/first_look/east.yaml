# A made-up shop in east, shortened from what `kubectl get -o yaml` prints.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: web
    namespace: shop
    annotations: {deployment.kubernetes.io/revision: "5"}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers:
        - name: web
          image: shop/web:2.3
          envFrom: [{secretRef: {name: payments}}]
  status: {replicas: 2, readyReplicas: 2}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec:
    type: NodePort
    clusterIP: 10.0.92.31
    selector: {app: web}
    ports: [{name: http, port: 80, nodePort: 30081}]
