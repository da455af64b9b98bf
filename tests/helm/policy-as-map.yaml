# A policy without the `|` before it.
policy:
  domain: gateway
  descriptors:
    - {key: user, rate_limit: {unit: day, requests_per_unit: 20000000}}
