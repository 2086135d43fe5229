{{- define "common.images.image" -}}
{{- $image := .imageRoot -}}
{{ (.global).imageRegistry | default $image.registry }}/{{ $image.repository }}:{{ $image.tag }}
{{- end -}}

{{- /* The sandbox pulls nothing. */ -}}
{{- define "common.images.pullSecrets" -}}
{{- end -}}
