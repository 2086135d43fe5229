apiVersion: v1
kind: ConfigMap
metadata:
  name: old
  namespace: stored
data:
  key: value
