api:
  manifests: dev/workloads/installed/api.yaml
  mode: managed
  placement:
    clusters:
    - west
    - east
old:
  manifests: dev/workloads/installed/old.yaml
  mode: managed
  placement:
    clusters:
    - west
    - east
  deletionPolicy: delete
settings:
  manifests: dev/workloads/installed/settings.yaml
  mode: observed
  placement:
    clusters:
    - west
    - east
web:
  manifests: dev/workloads/installed/web.yaml
  mode: federated
  placement:
    weights:
      west: 2
      east: 1
    hold:
    - east
  overrides:
    west:
      patch:
        Service/web:
          spec:
            ports:
            - name: http
              nodePort: 30555
    east:
      patch:
        Deployment/web:
          metadata:
            labels:
              site: east
          spec:
            template:
              spec:
                containers:
                - name: web
                  image: web:east
        Service/web:
          spec:
            ports:
            - name: http
              nodePort: 30555
