apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: stored
data:
  key: value
