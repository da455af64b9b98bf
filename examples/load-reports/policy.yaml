domain: demo
controllers:
  # Admits as much as the application can answer within 200 ms, as Envoy sees it.
  - {name: app, signal: latency, target: 200ms, min_rate: 10, max_rate: 1000}
descriptors:
  - key: remote_address
    prefix: {v4: 32, v6: 64} # an IPv6 client has a whole /64
    rate_limit: {algorithm: token_bucket, limit: 1000, window: 1s, controller: app}
