{{- if not (include "weir.text" .Values.policyConfigMap) }}
apiVersion: v1
kind: ConfigMap
{{ include "weir.metadata" . }}
data:
  {{- /* Quoted, so that it arrives byte for byte, however it is indented. */}}
  policy.yaml: {{ required "set policy or policyConfigMap" .Values.policy | include "weir.text" | quote }}
{{- end }}
