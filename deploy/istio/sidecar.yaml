# Limits the requests that enter each pod of ../sidecar.yaml. Apply it in the same namespace.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: app-weir
spec:
  workloadSelector:
    labels: {app: app}
  configPatches:
  - applyTo: CLUSTER
    patch:
      operation: ADD
      value:
        name: weir
        type: STATIC
        connect_timeout: 1s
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
  - applyTo: HTTP_FILTER
    match:
      context: SIDECAR_INBOUND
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
          domain: app
          enable_x_ratelimit_headers: DRAFT_VERSION_03
          response_headers_to_add: # Weir sends this header itself unless the limit is a plain one.
          - header: {key: retry-after, value: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:retry_after)%"}
            append_action: ADD_IF_ABSENT
          rate_limit_service:
            transport_api_version: V3
            grpc_service: {envoy_grpc: {cluster_name: weir}}
  - applyTo: VIRTUAL_HOST
    match: {context: SIDECAR_INBOUND}
    patch:
      operation: MERGE
      value:
        rate_limits:
        - actions: [{generic_key: {descriptor_key: scope, descriptor_value: pod}}]
