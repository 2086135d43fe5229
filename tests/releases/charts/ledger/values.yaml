replicas: 2
region: none
mail:
  password: ""
