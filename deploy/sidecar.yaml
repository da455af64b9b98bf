# Weir in the application's pod, with counters in memory: each pod has limits of its own.
# The pod's Envoy calls 127.0.0.1:8081; under Istio, apply istio/sidecar.yaml too.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-weir
data:
  policy.yaml: |
    domain: app
    descriptors:
      - key: scope
        value: pod
        rate_limit: {algorithm: token_bucket, limit: 200, window: 1s}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      # A native sidecar (Kubernetes 1.29) starts before the application and stops after it.
      initContainers:
      - name: weir
        restartPolicy: Always
        image: registry.example.com/weir:0.1.0
        # Probes come from outside the pod, and the application may want 8080.
        command: [/bin/weir, serve, /etc/weir, "--http=0.0.0.0:8082", --max-memory=64MiB, --threads=1]
        startupProbe:
          httpGet: {path: /healthcheck, port: 8082}
          periodSeconds: 1
          failureThreshold: 30
        livenessProbe:
          httpGet: {path: /healthcheck, port: 8082}
        resources:
          requests: {cpu: 50m, memory: 32Mi}
          limits: {memory: 128Mi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: policy, mountPath: /etc/weir, readOnly: true}
      containers:
      - name: app
        image: registry.example.com/app
      volumes:
      - name: policy
        configMap: {name: app-weir}
