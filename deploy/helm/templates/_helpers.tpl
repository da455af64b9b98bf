{{- /* A Service's name starts with a letter and has no dots, but a release's need not. */}}
{{- define "weir.name" -}}
{{- $name := replace "." "-" .Release.Name }}
{{- if regexMatch "^[0-9]" $name }}
{{- $name = print "weir-" $name }}
{{- end }}
{{- contains "weir" $name | ternary $name (print $name "-weir") }}
{{- end }}

{{- define "weir.labels" -}}
{app.kubernetes.io/name: weir, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end }}

{{- define "weir.metadata" -}}
metadata:
  name: {{ include "weir.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "weir.labels" . }}
{{- end }}

{{- define "weir.replicas" -}}
{{- $replicas := include "weir.text" .Values.replicas | default "1" }}
{{- if not (regexMatch "^(0|[1-9][0-9]*)$" $replicas) }}
{{- fail (printf "replicas must be a whole number, and it is %s" $replicas) }}
{{- end }}
{{- $replicas }}
{{- end }}

{{- /* Any value as text. Helm reads every number as a float, which `toString` gives an exponent. */}}
{{- define "weir.text" -}}
{{- if and (kindIs "float64" .) (ge (float64 .) 9007199254740992.0) }}
{{- fail (printf "put quotes around %v: a number that large loses digits" .) }}
{{- else if kindIs "string" . }}
{{- . }}
{{- else if not (kindIs "invalid" .) }}
{{- toJson . }}
{{- end }}
{{- end }}

{{- /* A map whose values Kubernetes takes only as text, without its nulls. */}}
{{- define "weir.textMap" -}}
{{- $map := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $map $key (include "weir.text" $value) }}
{{- end }}
{{- end }}
{{- toJson $map }}
{{- end }}
