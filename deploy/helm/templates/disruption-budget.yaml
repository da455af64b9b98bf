{{- if gt (include "weir.replicas" . | int) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "weir.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "weir.labels" . }}
{{- end }}
