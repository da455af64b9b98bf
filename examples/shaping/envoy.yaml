# Spaces requests out: /held waits in Weir, and /delayed in the fault filter.
# Ports: 10000 Envoy, 8081 Weir, 10001 the application.
static_resources:
  listeners:
  - address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: ingress
          use_remote_address: true
          normalize_path: true
          merge_slashes: true
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /}
                route: {cluster: app}
          http_filters:
          # `weir envoy-config` wrote this script, which leaves a client one way to spell a path.
          # It also removes two headers with which a client could skip its delay.
          - name: weir.values
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
              default_source_code:
                inline_string: |
                  local COUNTED = {}

                  -- Removes all that CGI or PHP would take for `name`, as x_user for x-user, but no counted header.
                  local function remove(headers, name)
                    local found, plain = {}, name:gsub("%W", "-")
                    for key in pairs(headers) do
                      if #key == #name and not COUNTED[key] and key:gsub("%W", "-") == plain then
                        table.insert(found, key)
                      end
                    end
                    for _, key in ipairs(found) do
                      headers:remove(key)
                    end
                  end

                  local function decode(text)
                    return (text:gsub("%%(%x%x)", function(hex)
                      return string.char(tonumber(hex, 16))
                    end))
                  end

                  -- Counts a path in one spelling, and rejects one that applications resolve in different ways.
                  local function path(request)
                    local headers = request:headers()
                    remove(headers, "x-original-url")
                    remove(headers, "x-rewrite-url")
                    local sent = (headers:get(":path") or "/"):match("^[^?#]*")
                    local value = decode(sent)
                    local ambiguous = value:find("%c") or sent:find("%%[uU]%x%x%x%x")
                    for parameters in sent:lower():gmatch(";[^/]*") do
                      ambiguous = ambiguous or parameters:find("%%2f") or parameters:find("%%5c")
                    end
                    value = value:gsub("\\", "/"):gsub(";[^/]*", ""):gsub("//+", "/")
                    if ambiguous or (value .. "/"):find("/%.%.?/") then
                      return "the path is ambiguous"
                    end
                    value = value:gsub('[ "#%%<>?`{}\128-\255]', function(byte)
                      return ("%%%02X"):format(byte:byte())
                    end)
                    request:streamInfo():dynamicMetadata():set("weir", "path", value)
                  end

                  function envoy_on_request(request)
                    local problem = path(request)
                      or remove(request:headers(), "x-envoy-fault-delay-request")
                      or remove(request:headers(), "x-envoy-fault-delay-request-percentage")
                    if problem then
                      request:respond({[":status"] = "400"}, problem .. "\n")
                    end
                  end
          - name: envoy.filters.http.ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: demo
              rate_limit_service:
                transport_api_version: V3
                grpc_service: {envoy_grpc: {cluster_name: weir}}
              enable_x_ratelimit_headers: DRAFT_VERSION_03
              response_headers_to_add: # Weir sends this header itself unless the limit is a plain one.
              - header: {key: retry-after, value: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:retry_after)%"}
                append_action: ADD_IF_ABSENT
              timeout: 2s # the longest hold; `wait: caller` works with the default of 20ms
              rate_limits:
              - actions:
                - metadata:
                    descriptor_key: path
                    metadata_key: {key: weir, path: [{key: path}]}
                    default_value: unknown
          - name: envoy.filters.http.fault
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
              delay: {header_delay: {}, percentage: {numerator: 100}}
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  # A stand-in for your application.
  - address: {socket_address: {address: 127.0.0.1, port_value: 10001}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: app
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /}
                direct_response: {status: 200, body: {inline_string: "hello\n"}}
          http_filters:
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
  - name: weir
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
    # Envoy admits the requests that a circuit breaker keeps from Weir.
    circuit_breakers: {thresholds: [{max_requests: 1000000000, max_pending_requests: 1000000000}]}
    load_assignment:
      cluster_name: weir
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
  - name: app
    load_assignment:
      cluster_name: app
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 10001}}}
