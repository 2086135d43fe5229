front:
  namespace: underway
  manifests: dev/rendered/front
  mode: managed
  placement:
    clusters:
    - west
  helm:
    release: front
    version: 1.0.0
    values: dev/values/front.yaml
    kubeVersion: 1.34.3
    keep:
      Service/front:
      - spec.externalTrafficPolicy
web:
  manifests: dev/web.yaml
  mode: federated
  placement:
    weights:
      west: 1
      east: 1
      edge: 1
api:
  manifests: dev/api.yaml
  mode: managed
  placement:
    weights:
      west: 1
      east: 1
      edge: 1
old:
  manifests: dev/old.yaml
  mode: managed
  placement:
    clusters:
    - west
  deletionPolicy: delete
