# Values for Envoy Gateway's own chart. If global rate limiting is already on, the image is all you need.
global:
  images:
    ratelimit:
      image: registry.example.com/weir:0.1.0

config:
  envoyGateway:
    rateLimit:
      backend:
        type: Redis
        redis:
          url: redis.redis.svc.cluster.local:6379
    provider:
      type: Kubernetes
      kubernetes:
        rateLimitDeployment:
          container:
            env:
            # A BackendTrafficPolicy cannot name an algorithm. Without this, windows are fixed.
            - {name: WEIR_DEFAULT_ALGORITHM, value: sliding_window}
