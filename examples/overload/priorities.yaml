# The benchmark's policy for its row `priority`.
domain: demo
controllers:
  - name: app
descriptors:
  - key: user
    value: checkout
    rate_limit: {algorithm: token_bucket, limit: 1000, window: 1s, controller: app, priority: critical}
  - key: user
    rate_limit: {algorithm: token_bucket, limit: 1000, window: 1s, controller: app}
