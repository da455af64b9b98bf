#!/usr/bin/env bash
# Asks Weir for decisions, takes and releases a lease, and reports load. Reflection supplies the types.
set -euo pipefail

# call METHOD JSON
call() {
  grpcurl -plaintext -max-time 5 -d "$2" "${WEIR_GRPC:-127.0.0.1:8081}" "$1"
}

# decide KEY VALUE
decide() {
  call envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit \
    "$(jq -n --arg key "$1" --arg value "$2" '{domain: "demo", descriptors: [{entries: [{$key, $value}]}]}')"
}

for _ in 1 2 3; do
  decide user grpcurl | jq -r '"decision: \(.overallCode)"'
done

lease=$(decide job export | jq -r '.dynamicMetadata.lease // empty')
if [ -n "$lease" ]; then
  echo "lease: taken" # The work goes here.
  call weir.v1.Limiter/Release "{\"lease\": \"$lease\", \"outcome\": \"ok\"}" | # or failed, or abandoned
    jq -r 'if .released then "lease: released" else "lease: expired" end'
fi

call weir.v1.Limiter/ReportLoad '{"domain": "demo", "controller": "backend", "reporter": "grpcurl", "utilization": 0.5}' |
  jq -r '"rate: \(.rate | round)"'
