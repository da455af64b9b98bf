# Limits each client address at the ingress gateway. It fits the chart's default policy, installed with
#   helm install weir deploy/helm --namespace weir --create-namespace
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: weir
  namespace: istio-system
spec:
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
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
          domain: gateway
          enable_x_ratelimit_headers: DRAFT_VERSION_03
          rate_limit_service:
            transport_api_version: V3
            grpc_service:
              envoy_grpc:
                # Istio's own cluster for the Service. Its name is not a valid authority.
                cluster_name: outbound|8081||weir.weir.svc.cluster.local
                authority: weir.weir.svc.cluster.local
  - applyTo: VIRTUAL_HOST
    match: {context: GATEWAY}
    patch:
      operation: MERGE
      value:
        rate_limits:
        # Behind a load balancer, set Istio's numTrustedProxies, or this is the balancer's address.
        - actions: [{remote_address: {}}]
