apiVersion: v1
kind: ConfigMap
metadata:
  name: old
  namespace: installed
data:
  key: value
