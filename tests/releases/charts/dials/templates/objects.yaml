apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers: [{name: main, image: "dials:{{ .Values.tag }}"}]
---
apiVersion: charts.example.org/v1
kind: Dial
metadata:
  name: {{ .Release.Name }}
spec:
  level: {{ .Values.level }}
