domain: demo
descriptors:
  # Each user may send 3 requests at once, and gains one every 20 seconds.
  - key: user
    rate_limit: {algorithm: token_bucket, limit: 3, window: 1m}

  # This user has a limit of her own, written as for envoyproxy/ratelimit.
  - key: user
    value: admin
    rate_limit: {requests_per_unit: 1000, unit: minute}
