# Limits each IPv4 address and each IPv6 /64 at the ingress gateway. It fits the chart's default policy:
#   helm install weir deploy/helm --namespace weir --create-namespace
# Behind a load balancer, set Istio's numTrustedProxies, or the address is the balancer's.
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
              -- An IPv6 address as 32 hexadecimal digits.
              local function digits(ip)
                local function pad(groups)
                  return (groups:gsub("(%x+):?", function(group)
                    return ("000" .. group):sub(-4)
                  end))
                end
                local head, tail = ip:match("^(.-)::(.*)")
                head, tail = pad(head or ip), pad(tail or "")
                return head .. ("0"):rep(32 - #head - #tail) .. tail
              end

              -- An IPv6 client has a whole /64, so that is counted, except in the ranges of `whole`.
              local function counted(ip, whole)
                if ip:find(".", 1, true) then
                  return ip:match("[%d.]+$")
                end
                local hex = digits(ip)
                for _, range in ipairs(whole) do
                  if range[1] <= hex and hex <= range[2] then
                    return ip
                  end
                end
                if hex:find("^0064ff9b0000000000000000") then
                  return ip -- NAT64 puts every IPv4 client in one /64.
                end
                local network = hex:sub(1, 16):gsub("%x%x%x%x", function(group)
                  return ("%x:"):format(tonumber(group, 16))
                end)
                while network:find(":0:$") do
                  network = network:sub(1, -3)
                end
                return (network == "0:" and ":" or network) .. ":/64"
              end

              local function address(request, name, whole)
                local peer = request:streamInfo():downstreamRemoteAddress()
                local ip = peer:match("^%[([%x:.]+)") or peer:match("^[^:]*")
                request:streamInfo():dynamicMetadata():set("weir", name, counted(ip, whole))
              end

              function envoy_on_request(request)
                local problem = address(request, "address remote_address", {})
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
