# Looks at a tenant's budget before each request, and bills x-tokens-used when it has ended.
# x-tenant stands for a header that authentication sets; requests without it share one budget.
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
          # `weir envoy-config` wrote this script, which leaves a client one way to spell x-tenant.
          - name: weir.values
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
              default_source_code:
                inline_string: |
                  local COUNTED = {["x-tenant"] = true}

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
                    local problem = header(request, "x-tenant", false)
                    if problem then
                      request:respond({[":status"] = "400"}, problem .. "\n")
                    end
                  end
          # Before Envoy 1.40, hits_addend takes only a number, and %RESP()% gives text.
          - name: weir.bill
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
              default_source_code:
                inline_string: |
                  -- Envoy sends no bill at all for more than this.
                  local MOST = 1000000000

                  function envoy_on_response(response)
                    local tokens = tonumber(response:headers():get("x-tokens-used") or "")
                    if tokens then
                      response:streamInfo():dynamicMetadata():set("bill", "tokens", math.min(tokens, MOST))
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
                    name: tenant
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                      descriptor_key: tenant
                      text: '"x-tenant" in request.headers && request.headers["x-tenant"] != "" ? request.headers["x-tenant"] : "anonymous"'
                      skip_if_error: true
                hits_addend: {number: 0}
              - apply_on_stream_done: true
                actions:
                - extension:
                    name: tenant
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                      descriptor_key: tenant
                      text: '"x-tenant" in request.headers && request.headers["x-tenant"] != "" ? request.headers["x-tenant"] : "anonymous"'
                      skip_if_error: true
                hits_addend: {format: "%DYNAMIC_METADATA(bill:tokens)%"}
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
                response_headers_to_add:
                - header: {key: x-tokens-used, value: "600"}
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
