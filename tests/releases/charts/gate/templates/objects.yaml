apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers: [{name: main, image: "gate:{{ .Values.tag }}"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}
webhooks:
  - name: gate.example.org
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
    rules:
      - {apiGroups: [gates.example.org], apiVersions: [v1], operations: [CREATE], resources: [gates]}
