domain: demo
descriptors:
  # At most 4 requests are at the application at once. Others wait up to half a second, in order.
  - key: service
    rate_limit: {algorithm: concurrency, limit: 4, max_wait: 500ms, lease: 30s}
