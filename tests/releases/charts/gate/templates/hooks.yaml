apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-patch
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "patch:1"}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-patch
  annotations:
    helm.sh/hook: pre-install
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test-{{ randAlpha 5 | lower }}
  annotations:
    helm.sh/hook: test
spec:
  containers: [{name: main, image: "test:1"}]
