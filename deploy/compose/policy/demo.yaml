domain: demo
descriptors:
  - key: user
    rate_limit: {algorithm: token_bucket, limit: 3, window: 1m}
