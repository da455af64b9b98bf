# Limits each client address, and reports how each request went to the controller `app`.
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
                route: {cluster: app, timeout: 2s}
          http_filters:
          - name: envoy.filters.http.header_to_metadata # only for `signal: utilization`
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
              response_rules:
              - header: endpoint-load-metrics
                on_header_present: {metadata_namespace: load, key: orca}
                remove: true
          - name: envoy.filters.http.ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: demo
              rate_limit_service:
                transport_api_version: V3
                grpc_service: {envoy_grpc: {cluster_name: weir}}
              rate_limits:
              - actions:
                - remote_address: {}
              - apply_on_stream_done: true
                actions:
                - generic_key: {descriptor_key: weir.report, descriptor_value: app}
                - extension:
                    name: latency
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                      descriptor_key: latency
                      text: response.backend_latency
                      skip_if_error: true
                - extension:
                    name: status
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                      descriptor_key: status
                      text: response.code
                      skip_if_error: true
                - extension:
                    name: flags
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                      descriptor_key: flags
                      text: response.flags
                      skip_if_error: true
                - metadata:
                    descriptor_key: orca
                    metadata_key: {key: load, path: [{key: orca}]}
                    skip_if_absent: true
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
