apiVersion: v1
kind: ConfigMap
metadata:
  name: old
  namespace: underway
data:
  key: value
