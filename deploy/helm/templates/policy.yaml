{{- if not .Values.policyConfigMap }}
apiVersion: v1
kind: ConfigMap
{{ include "weir.metadata" . }}
data:
  policy.yaml: |
    {{- required "set policy or policyConfigMap" .Values.policy | trim | nindent 4 }}
{{- end }}
