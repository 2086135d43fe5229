{{- /* Like the real chart's hooks, these stay in the host after an uninstall. */}}
{{- if eq .Values.installMode "host" }}
{{- $name := printf "%s-hook-job" .Release.Name }}
{{- $metadata := dict "name" $name "annotations" (dict "helm.sh/hook" "pre-install,pre-upgrade") }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}]
{{- end }}
