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
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # A native sidecar (Kubernetes 1.29) starts before the application and stops after it.
      initContainers:
      - name: weir
        restartPolicy: Always
        image: registry.example.com/weir:0.1.0
        # The application may want 8080. Port 8082 serves /metrics.
        command: [/bin/weir, serve, /etc/weir, "--http=0.0.0.0:8082", --threads=1]
        # Istio sends HTTP, TCP and gRPC probes through its proxy, which may start only after this
        # container has. It leaves commands alone. This one charges nothing.
        startupProbe:
          exec: {command: [/bin/weir, usage, app, scope=pod]}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 30
        livenessProbe:
          exec: {command: [/bin/weir, usage, app, scope=pod]}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 32Mi}
          limits: {memory: 128Mi}
        securityContext:
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: policy, mountPath: /etc/weir, readOnly: true}
      containers:
      - name: app
        image: registry.example.com/app
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
      volumes:
      - name: policy
        configMap: {name: app-weir}
