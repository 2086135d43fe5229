{{- $running := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  admin: {{ dig "data" "admin" (randAlphaNum 16 | b64enc) $running }}
  mail: {{ .Values.mail.password | b64enc | quote }}
  region: {{ .Values.region | b64enc }}
