{{- $replicas := include "weir.replicas" . | int }}
{{- $store := include "weir.text" (.Values.redis).url }}
{{- if and (gt $replicas 1) (not $store) }}
{{- fail "several replicas need redis.url: without it each would admit the whole limit" }}
{{- end }}

{{- $tag := include "weir.text" (.Values.image).tag | default .Chart.AppVersion }}
{{- /* Of the numbers, only a date cannot have been spelt another way. */}}
{{- if and (kindIs "float64" (.Values.image).tag) (not (regexMatch "^20[0-9]{2}(0[1-9]|1[0-2])[0-9]{2,}$" $tag)) }}
{{- fail "put quotes around image.tag: as numbers, 1.10 is 1.1 and 0123 is 83" }}
{{- end }}

{{- $host := include "weir.text" .Values.listenHost | default "0.0.0.0" | trimAll "[]" }}
{{- $host = contains ":" $host | ternary (printf "[%s]" $host) $host }}
{{- $env := dict "WEIR_GRPC" (print $host ":8081") "WEIR_HTTP" (print $host ":8080") }}
{{- if include "weir.text" ((.Values.admin).tokenSecret).name }}
{{- $_ := set $env "WEIR_ADMIN" (print $host ":6070") }}
{{- end }}
{{- if $store }}
{{- $_ := set $env "WEIR_STORE" $store }}
{{- end }}
{{- $env = include "weir.textMap" .Values.env | fromJson | mergeOverwrite $env -}}

apiVersion: apps/v1
kind: Deployment
{{ include "weir.metadata" . }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels: {{ include "weir.labels" . }}
  template:
    metadata:
      labels: {{ include "weir.labels" . }}
      annotations: {{ include "weir.textMap" .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # A Service named weir would add WEIR_* variables.
      enableServiceLinks: false
      imagePullSecrets:
      {{- range (.Values.image).pullSecrets }}
      - {{ include "weir.textMap" (kindIs "map" . | ternary . (dict "name" .)) }}
      {{- end }}
      nodeSelector: {{ include "weir.textMap" .Values.nodeSelector }}
      tolerations:
      {{- range .Values.tolerations }}
      {{- $texts := include "weir.textMap" (omit . "tolerationSeconds") | fromJson }}
      - {{ pick . "tolerationSeconds" | merge $texts | toJson }}
      {{- end }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{ include "weir.labels" . }}
      containers:
      - name: weir
        image: {{ print (required "set image.repository" (.Values.image).repository) ":" $tag | quote }}
        command: [/bin/weir, serve, /etc/weir]
        env:
        {{- include "weir.secret" (list "WEIR_ADMIN_TOKEN" (.Values.admin).tokenSecret "token") }}
        {{- include "weir.secret" (list "WEIR_STORE_PASSWORD" (.Values.redis).passwordSecret "password") }}
        {{- range $name, $value := $env }}
        - {name: {{ quote $name }}, value: {{ quote $value }}}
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
        configMap: {name: {{ include "weir.text" .Values.policyConfigMap | default (include "weir.name" .) | quote }}}

{{- /* A variable from a Secret, if one is named. It takes the variable, the Secret and the usual key. */}}
{{- define "weir.secret" }}
{{- $secret := index . 1 | default dict }}
{{- $key := include "weir.text" $secret.key | default (last .) }}
{{- if include "weir.text" $secret.name }}
        - name: {{ first . }}
          valueFrom:
            secretKeyRef:
              name: {{ include "weir.text" $secret.name | quote }}
              key: {{ quote $key }}
              optional: {{ eq (toString $secret.optional) "true" }}
{{- end }}
{{- end }}
