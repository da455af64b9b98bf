domain: demo
descriptors:
  # Five requests a second, evenly spaced. Weir holds each reply until its turn.
  - key: path
    value: /held
    rate_limit: {algorithm: leaky_bucket, limit: 5, window: 1s, queue: 4}

  # The same, but Weir replies at once and Envoy's fault filter waits.
  - key: path
    value: /delayed
    rate_limit: {algorithm: leaky_bucket, limit: 5, window: 1s, queue: 4, wait: caller}
