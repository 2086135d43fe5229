apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: underway
spec:
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
    spec:
      containers:
      - name: api
        image: api:2
  replicas: 6
---
apiVersion: v1
kind: Service
metadata:
  name: api
  namespace: underway
spec:
  selector:
    app: api
  ports:
  - name: http
    port: 80
  type: ClusterIP
