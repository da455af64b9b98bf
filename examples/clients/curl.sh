#!/usr/bin/env bash
# Asks Weir for decisions, takes and releases a lease, and reports load, over HTTP.
set -euo pipefail

# post PATH JSON. There is no --fail, since a refusal is a 429 whose body is the usual reply.
post() {
  curl --silent --show-error --max-time 5 --data "$2" "http://${WEIR_HTTP:-127.0.0.1:8080}$1"
}

# decide KEY VALUE
decide() {
  post /json "$(jq -n --arg key "$1" --arg value "$2" '{domain: "demo", descriptors: [{entries: [{$key, $value}]}]}')"
}

for _ in 1 2 3; do
  decide user curl | jq -r '"decision: \(.overallCode)"'
done

lease=$(decide job export | jq -r '.dynamicMetadata.lease // empty')
if [ -n "$lease" ]; then
  echo "lease: taken" # The work goes here.
  post /v1/release "{\"lease\": \"$lease\", \"outcome\": \"ok\"}" | # or failed, or abandoned
    jq -r 'if .released then "lease: released" else "lease: expired" end'
fi

post /v1/load '{"domain": "demo", "controller": "backend", "reporter": "curl", "utilization": 0.5}' |
  jq -r '"rate: \(.rate | round)"'
