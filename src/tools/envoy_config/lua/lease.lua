-- Ends a request before its lease does. A route's timeout starts only when the upload has ended.
function envoy_on_request(request)
  local metadata = request:streamInfo():dynamicMetadata()
  local reply = metadata:get("envoy.filters.http.ratelimit")
  -- These characters are the expiry of the lease's first entry. It is zero if only controllers have entries.
  if not reply or not reply.lease or reply.lease:sub(33, 42) == "AAAAAAAAAA" then
    return
  end
  -- The lease has been running while the request waited for its turn in a leaky bucket.
  local left = LONGEST_MS - (reply.delay_ms or 0)
  local hold = (metadata:get("weir") or {}).hold
  if hold then
    left = left - math.min(math.max(request:timestamp() - hold.since, 0), hold.most)
  end
  if left < 1 then
    request:respond({[":status"] = "429"}, "the lease ran out while the request waited for its turn\n")
  else
    request:headers():replace("x-envoy-upstream-stream-duration-ms", ("%d"):format(left))
  end
end
