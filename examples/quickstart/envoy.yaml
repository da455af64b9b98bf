# Limits each user, as named by the x-user header. Requests without it share one counter.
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
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /}
                route: {cluster: app}
          http_filters:
          # `weir envoy-config` wrote this script, which leaves a client one way to spell x-user.
          - name: weir.values
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
              default_source_code:
                inline_string: |
                  local COUNTED = {["x-user"] = true}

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

                  -- Leaves one value of a header, which Envoy and the application read alike.
                  local function header(request, name, commas)
                    local headers = request:headers()
                    remove(headers, name)
                    local sent = headers:get(name) or ""
                    if headers:getNumValues(name) > 1 or not commas and sent:find(",", 1, true) then
                      return name .. " has several values"
                    end
                    local value = sent:find("%S") and sent:match("%S.*"):match(".*%S") or ""
                    if value ~= sent then
                      headers:replace(name, value)
                    end
                  end

                  function envoy_on_request(request)
                    local problem = header(request, "x-user", false)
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
              rate_limits:
              - actions:
                - extension:
                    name: user
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                      descriptor_key: user
                      text: '"x-user" in request.headers && request.headers["x-user"] != "" ? request.headers["x-user"] : "anonymous"'
                      skip_if_error: true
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
