# Numbers and booleans where Kubernetes wants text.
image: {tag: 20270104, pullSecrets: [{name: 1234567}, plain]}
replicas: "3"
policyConfigMap: 20270105
redis:
  url: "redis://[fd00::1]:6379"
  passwordSecret: {name: 7654321, key: 1}
admin:
  tokenSecret: {name: true, key: null}
service: {headless: "false"}
listenHost: "::"
env:
  WEIR_MAX_MEMORY: 134217728
  WEIR_NEAR_LIMIT_RATIO: 0.9
  WEIR_SHADOW_MODE: false
  WEIR_DRAIN: 0
  WEIR_THREADS: null
  WEIR_GRPC: "[::]:8081"
  WEIR_EXTRA_TAGS: 'a:"b", c:{d} # e'
resources:
  limits: {memory: 536870912, cpu: 1.5}
podAnnotations: {sidecar.istio.io/inject: false, prometheus.io/port: 8080, prometheus.io/scrape: null, build: 20270104}
nodeSelector: {spot: true, generation: 10000000}
tolerations:
  - {key: spot, operator: Equal, value: true, effect: NoExecute, tolerationSeconds: 3600000}
