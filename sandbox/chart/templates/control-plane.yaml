{{- if eq .Values.installMode "host" }}
{{- if ne .Values.certs.mode "custom" }}
{{- fail "The sandbox's chart makes no certificates. Set certs.mode to custom." }}
{{- end }}
{{- $name := .Release.Name }}
{{- $files := dict
  "caCrt" "server-ca.crt" "caKey" "server-ca.key" "crt" "karmada.crt" "key" "karmada.key"
  "frontProxyCaCrt" "front-proxy-ca.crt" "frontProxyCrt" "front-proxy-client.crt"
  "frontProxyKey" "front-proxy-client.key" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-cert
  labels: {sandbox.moorage.dev/part: control-plane}
data:
  {{- range $value, $file := $files }}
  {{ $file }}: {{ get $.Values.certs.custom $value | required (printf "certs.custom.%s is missing" $value) | b64enc }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-apiserver
  labels: {sandbox.moorage.dev/part: control-plane}
  annotations: {{ toJson .Values.apiServer.serviceAnnotations }}
spec:
  type: {{ .Values.apiServer.serviceType }}
  selector: {app: {{ $name }}-apiserver}
  ports:
    - port: 5443
      {{- if and (eq .Values.apiServer.serviceType "NodePort") .Values.apiServer.nodePort }}
      nodePort: {{ int .Values.apiServer.nodePort }}
      {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-apiserver
  labels: {sandbox.moorage.dev/part: control-plane}
  annotations:
    sandbox.moorage.dev/release: {{ $name }}
    sandbox.moorage.dev/version: {{ quote .Values.karmadaImageVersion }}
    sandbox.moorage.dev/flags: {{ toJson .Values.controllerManager.extraCommandArgs | quote }}
    sandbox.moorage.dev/system-namespace: {{ .Values.systemNamespace }}
spec:
  replicas: {{ int .Values.apiServer.replicaCount }}
  selector:
    matchLabels: {app: {{ $name }}-apiserver}
  template:
    metadata:
      labels: {app: {{ $name }}-apiserver}
      annotations: {{ toJson .Values.apiServer.podAnnotations }}
    spec:
      containers: [{name: apiserver, image: kube-apiserver}]
{{- $programs := dict
  "controllerManager" "controller-manager" "scheduler" "scheduler" "webhook" "webhook"
  "aggregatedApiServer" "aggregated-apiserver" }}
{{- range $value, $program := $programs }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $program }}
spec:
  selector:
    matchLabels: {app: {{ $name }}-{{ $program }}}
  template:
    metadata:
      labels: {app: {{ $name }}-{{ $program }}}
    spec:
      containers:
        - name: {{ $program }}
          image: karmada/karmada-{{ $program }}:{{ (get $.Values $value).image.tag }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  selector:
    matchLabels: {app: etcd}
  template:
    metadata:
      labels: {app: etcd}
    spec:
      containers: [{name: etcd, image: etcd}]
  {{- if eq .Values.etcd.internal.storageType "pvc" }}
  {{- with .Values.etcd.internal.pvc }}
  volumeClaimTemplates:
    - metadata: {name: etcd-data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ required "etcd.internal.pvc.size is missing" .size }}}
  {{- end }}
  {{- end }}
{{- end }}
