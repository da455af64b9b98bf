domain: demo
controllers:
  # Admits as much as the backend can take at 70% utilization.
  - {name: backend, signal: utilization, target: 0.7, min_rate: 10, max_rate: 1000}
descriptors:
  # Each user may send 2 requests at once, and gains one every 30 seconds.
  - key: user
    rate_limit: {algorithm: token_bucket, limit: 2, window: 1m, controller: backend}

  # One job of each kind runs at a time. A lease that is not released ends after 30 seconds.
  - key: job
    rate_limit: {algorithm: concurrency, limit: 1, lease: 30s}
