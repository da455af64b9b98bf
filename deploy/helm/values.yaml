image:
  # No image is published: build deploy/Dockerfile and push it.
  repository: registry.example.com/weir
  # Defaults to the chart's appVersion. Keep the quotes: YAML reads 1.0 as 1.
  tag: ""
  pullSecrets: []

# More than one needs redis.url.
replicas: 1

# Policy documents, with `---` between domains. Running pods pick up a change.
# Keep the `|`, or Helm rewrites a value such as 1.10 before Weir sees it.
policy: |
  domain: gateway
  descriptors:
    - key: remote_address
      prefix: {v6: 64}
      rate_limit: {algorithm: token_bucket, limit: 100, window: 1m}
# The name of a ConfigMap of your own, in place of `policy`.
policyConfigMap: ""

redis:
  # Such as redis://redis:6379. Empty keeps counters in memory.
  url: ""
  passwordSecret: {name: "", key: password}

admin:
  # Without a token the admin API stays on loopback, which `kubectl port-forward` reaches.
  tokenSecret: {name: "", key: token}

service:
  # Gives each pod's address in DNS, so that a STRICT_DNS cluster spreads calls over the pods.
  headless: false

# Every interface, by IPv4 and IPv6.
listenHost: 0.0.0.0

# Other settings, such as {WEIR_SHADOW_MODE: true}.
env: {}

# Weir fits its counters to the memory limit. This one is the least that gives them the full 256MiB.
resources:
  requests: {cpu: 250m, memory: 128Mi}
  limits: {memory: 512Mi}

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8080"
nodeSelector: {}
tolerations: []
