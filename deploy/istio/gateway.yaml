# Limits each IPv4 address and each IPv6 /64 at the ingress gateway. It fits the chart's default policy:
#   helm install weir deploy/helm --namespace weir --create-namespace
# Behind a load balancer, set Istio's numTrustedProxies, or the address is the balancer's.
# If the balancer forwards addresses with their ports, write this again with --trusted-hops.
# For another policy, write it again:
#   weir envoy-config POLICY --istio --weir weir.weir.svc.cluster.local:8081
# This filter needs Istio 1.22 or later.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: weir, namespace: "istio-system"}
spec:
  workloadSelector:
    labels: {"istio": "ingressgateway"}
  configPatches:
  - applyTo: NETWORK_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: MERGE
      value:
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          use_remote_address: true # or a client could choose its address
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter: {name: envoy.filters.http.router}
    patch:
      operation: INSERT_BEFORE
      value:
        name: weir.values
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
          default_source_code:
            inline_string: |
              -- An IPv6 address as 32 hexadecimal digits, or nothing if it is malformed.
              local function digits(ip)
                local function pad(groups)
                  return (groups:gsub("(%x+):?", function(group)
                    return ("000" .. group):sub(-4)
                  end))
                end
                ip = ip:lower():gsub(":(%d+)%.(%d+)%.(%d+)%.(%d+)$", function(a, b, c, d)
                  return (":%02x%02x:%02x%02x"):format(a, b, c, d)
                end)
                local head, tail = ip:match("^(.-)::(.*)")
                local hex = pad(head or ip)
                if tail then
                  tail = pad(tail)
                  hex = hex .. ("0"):rep(32 - #hex - #tail) .. tail
                end
                return #hex == 32 and not ip:find("%x%x%x%x%x") and hex:match("^%x+$") or nil
              end

              -- Writes 32 digits as RFC 5952 does, but an IPv4 address that is mapped into IPv6 as IPv4.
              local function shortest(hex)
                if hex:find("^00000000000000000000ffff") then
                  local dotted = hex:sub(25):gsub("%x%x", function(byte)
                    return "." .. tonumber(byte, 16)
                  end)
                  return dotted:sub(2)
                end
                local text = ":" .. hex:gsub("%x%x%x%x", function(group)
                  return ("%x:"):format(tonumber(group, 16))
                end)
                for zeros = 8, 2, -1 do
                  local from, to = text:find(":" .. ("0:"):rep(zeros), 1, true)
                  if from then
                    return text:sub(2, from - 1) .. "::" .. text:sub(to + 1, -2)
                  end
                end
                return text:sub(2, -2)
              end

              -- An IPv6 client has a whole /64, so that is counted, except in the ranges of `whole`.
              local function counted(ip, whole)
                local hex = ip:find(":", 1, true) and digits(ip)
                if not hex then
                  return ip
                end
                -- A mapped address and NAT64 each put every IPv4 client in one /64.
                local alone = hex:find("^00000000000000000000ffff") or hex:find("^0064ff9b0000000000000000")
                for _, range in ipairs(whole) do
                  alone = alone or range[1] <= hex and hex <= range[2]
                end
                return alone and shortest(hex) or shortest(hex:sub(1, 16) .. ("0"):rep(16)) .. "/64"
              end

              -- Envoy cannot read a forwarded address with a port or brackets, and takes the balancer's instead.
              local function forwarded(request, hops)
                local list = {}
                for entry in ((request:headers():get("x-forwarded-for") or "") .. ","):gmatch("([^,]*),") do
                  table.insert(list, entry)
                end
                local entry = list[#list - hops] or "" -- Envoy has added one itself.
                local ipv4 = entry:match("^%s*(%d+%.%d+%.%d+%.%d+):%d+%s*$")
                local ip = ipv4 and "::ffff:" .. ipv4 or entry:match("^%s*%[([%x:.]+)%]")
                return ip and digits(ip) and ip
              end

              local function address(request, name, whole, hops)
                local peer = request:streamInfo():downstreamRemoteAddress()
                -- The port is 0 when Envoy has read the address from the header.
                local ip = hops > 0 and not peer:find(":0$") and forwarded(request, hops)
                ip = ip or peer:match("^%[([%x:.]+)") or peer:match("^[^:]*")
                request:streamInfo():dynamicMetadata():set("weir", name, counted(ip, whole))
              end

              function envoy_on_request(request)
                local problem = address(request, "address remote_address", {}, 0)
                if problem then
                  request:respond({[":status"] = "400"}, problem .. "\n")
                end
              end
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter: {name: envoy.filters.http.router}
    patch:
      operation: INSERT_BEFORE
      value:
        name: envoy.filters.http.ratelimit
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
          domain: "gateway"
          timeout: 0.1s
          rate_limit_service:
            transport_api_version: V3
            grpc_service: {envoy_grpc: {cluster_name: "outbound|8081||weir.weir.svc.cluster.local", authority: "weir.weir.svc.cluster.local"}}
          enable_x_ratelimit_headers: DRAFT_VERSION_03
          response_headers_to_add: # Weir sends this header itself unless the limit is a plain one.
          - header: {key: retry-after, value: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:retry_after)%"}
            append_action: ADD_IF_ABSENT
  - applyTo: VIRTUAL_HOST
    match:
      context: GATEWAY
    patch:
      operation: MERGE
      value:
        rate_limits:
        - actions:
          - metadata:
              descriptor_key: "remote_address"
              metadata_key: {key: weir, path: [{key: "address remote_address"}]}
              default_value: unknown
