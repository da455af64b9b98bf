domain: demo
descriptors:
  # A tenant is refused once its bills of the last hour pass 1,000 tokens.
  - key: tenant
    rate_limit: {algorithm: sliding_window, limit: 1000, window: 1h, slices: 60}
