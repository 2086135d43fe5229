apiVersion: apps/v1
kind: Deployment
metadata:
  name: front
  namespace: underway
  labels:
    app: front
    app.kubernetes.io/managed-by: Helm
  annotations:
    meta.helm.sh/release-name: front
    meta.helm.sh/release-namespace: underway
spec:
  replicas: 2
  selector:
    matchLabels:
      app: front
  template:
    metadata:
      labels:
        app: front
        helm.sh/chart: front-1.0.0
    spec:
      containers:
      - name: main
        image: front:1
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
      maxSurge: 25%
  revisionHistoryLimit: 10
  progressDeadlineSeconds: 600
---
apiVersion: v1
kind: Service
metadata:
  name: front
  namespace: underway
  labels:
    app.kubernetes.io/managed-by: Helm
  annotations:
    meta.helm.sh/release-name: front
    meta.helm.sh/release-namespace: underway
spec:
  ports:
  - name: http
    protocol: TCP
    port: 80
    targetPort: 80
  selector:
    app: front
  type: ClusterIP
  sessionAffinity: None
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  internalTrafficPolicy: Cluster
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: front
  namespace: underway
  labels:
    app.kubernetes.io/managed-by: Helm
  annotations:
    meta.helm.sh/release-name: front
    meta.helm.sh/release-namespace: underway
data:
  greeting: hello
