domain: demo
controllers:
  - name: app # It learns how many requests the application can have under way.
descriptors:
  - key: remote_address
    prefix: {v4: 32, v6: 64} # an IPv6 client has a whole /64
    rate_limit: {algorithm: token_bucket, limit: 1000, window: 1s, controller: app}
