apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: underway
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - name: web
        image: web:2
  replicas: 6
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: underway
spec:
  selector:
    app: web
  ports:
  - name: http
    port: 80
  type: ClusterIP
