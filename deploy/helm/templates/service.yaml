apiVersion: v1
kind: Service
{{ include "weir.metadata" . }}
spec:
  {{- if eq (toString (.Values.service).headless) "true" }}
  clusterIP: None
  {{- end }}
  selector: {{ include "weir.labels" . }}
  ports:
  - {name: grpc, port: 8081, appProtocol: grpc}
  - {name: http, port: 8080}
  {{- if include "weir.text" ((.Values.admin).tokenSecret).name }}
  - {name: http-admin, port: 6070}
  {{- end }}
