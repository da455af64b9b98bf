{{- if and (gt (int .Values.replicas) 1) (not .Values.redis.url) }}
{{- fail "several replicas need redis.url: without it each would admit the whole limit" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "weir.metadata" . }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{ include "weir.labels" . }}
  template:
    metadata:
      labels: {{ include "weir.labels" . }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # A Service named weir would add WEIR_* variables.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{ include "weir.labels" . }}
      containers:
      - name: weir
        image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
        command: [/bin/weir, serve, /etc/weir]
        env:
        - {name: WEIR_GRPC, value: "{{ .Values.listenHost }}:8081"}
        - {name: WEIR_HTTP, value: "{{ .Values.listenHost }}:8080"}
        {{- if .Values.admin.tokenSecret.name }}
        - {name: WEIR_ADMIN, value: "{{ .Values.listenHost }}:6070"}
        - name: WEIR_ADMIN_TOKEN
          valueFrom: {secretKeyRef: {{ toJson .Values.admin.tokenSecret }}}
        {{- end }}
        {{- with .Values.redis.url }}
        - {name: WEIR_STORE, value: {{ quote . }}}
        {{- end }}
        {{- if .Values.redis.passwordSecret.name }}
        - name: WEIR_STORE_PASSWORD
          valueFrom: {secretKeyRef: {{ toJson .Values.redis.passwordSecret }}}
        {{- end }}
        {{- range $name, $value := .Values.env }}
        - {name: {{ $name }}, value: {{ quote $value }}}
        {{- end }}
        ports:
        - {name: grpc, containerPort: 8081}
        - {name: http, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /healthcheck, port: http}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /healthcheck, port: http}
        resources: {{ toJson .Values.resources }}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: policy, mountPath: /etc/weir, readOnly: true}
      volumes:
      - name: policy
        configMap: {name: {{ .Values.policyConfigMap | default (include "weir.name" .) }}}
