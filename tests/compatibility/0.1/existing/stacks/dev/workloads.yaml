api:
  manifests: dev/workloads/stored/api.yaml
  mode: managed
  placement:
    clusters:
    - west
    - east
old:
  manifests: dev/workloads/stored/old.yaml
  mode: managed
  placement:
    clusters:
    - west
    - east
  deletionPolicy: delete
settings:
  manifests: dev/workloads/stored/settings.yaml
  mode: observed
  placement:
    clusters:
    - west
    - east
web:
  manifests: dev/workloads/stored/web.yaml
  mode: federated
  placement:
    weights:
      west: 2
      east: 1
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
