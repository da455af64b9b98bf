# Takes a lease before each request, and releases it when the request has ended.
# Ports: 10000 Envoy, 8081 Weir, 10001 your application.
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
                # Both are shorter than the lease. The timeout starts only when the upload has ended.
                route: {cluster: app, timeout: 15s, max_stream_duration: {max_stream_duration: 27s}}
          http_filters:
          - name: envoy.filters.http.ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: demo
              rate_limit_service:
                transport_api_version: V3
                grpc_service: {envoy_grpc: {cluster_name: weir}}
              timeout: 1s # longer than max_wait
              rate_limits:
              - actions:
                - generic_key: {descriptor_key: service, descriptor_value: api}
              - apply_on_stream_done: true
                actions:
                - metadata:
                    descriptor_key: weir.release
                    metadata_key: {key: envoy.filters.http.ratelimit, path: [{key: lease}]}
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
