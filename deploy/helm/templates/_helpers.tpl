{{- define "weir.name" -}}
{{ contains "weir" .Release.Name | ternary .Release.Name (print .Release.Name "-weir") }}
{{- end }}

{{- define "weir.labels" -}}
{app.kubernetes.io/name: weir, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end }}

{{- define "weir.metadata" -}}
metadata:
  name: {{ include "weir.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "weir.labels" . }}
{{- end }}
