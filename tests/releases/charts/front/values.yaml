replicas: 2
tag: "1"
greeting: hello
extra: false
