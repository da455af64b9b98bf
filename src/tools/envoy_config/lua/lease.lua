-- Ends a request before its lease does. A route's timeout starts only when the upload has ended.
function envoy_on_request(request)
  local reply = request:streamInfo():dynamicMetadata():get("envoy.filters.http.ratelimit")
  if reply and reply.lease then
    request:headers():replace("x-envoy-upstream-stream-duration-ms", LONGEST_MS)
  end
end
