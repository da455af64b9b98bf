//! Writes the Envoy configuration that a policy needs.

mod actions;
mod filters;

pub(crate) use actions::Source;
pub(crate) use filters::Filters;

use std::net::SocketAddr;

use anyhow::Context;

use crate::net::Address;

const TYPES: &str = "type.googleapis.com/envoy.extensions";

pub(crate) fn bootstrap(
    filters: &Filters,
    listen: SocketAddr,
    weir: &Address,
    app: &Address,
) -> String {
    let list: String = filters.list("{cluster_name: weir}").iter().map(|it| item(it, 10)).collect();
    let (listen, timeout) =
        (socket(&Address::Tcp(listen.to_string())), seconds(filters.route_timeout));
    let (weir, app) = (cluster("weir", weir), cluster("app", app));
    format!(
        r#"static_resources:
  listeners:
  - address: {{{listen}}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": {TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: ingress
          # Without these, a client could choose its address, or respell a path that is limited.
          use_remote_address: true
          normalize_path: true
          merge_slashes: true
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {{prefix: /}}
                route: {{cluster: app, timeout: {timeout}}}
          http_filters:
{list}          - name: envoy.filters.http.router
            typed_config:
              "@type": {TYPES}.filters.http.router.v3.Router
  clusters:
{app}{weir}    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": {TYPES}.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {{http2_protocol_options: {{}}}}
    # Envoy admits the requests that a circuit breaker keeps from Weir.
    circuit_breakers: {{thresholds: [{{max_requests: 100000, max_pending_requests: 100000}}]}}
"#
    )
}

pub(crate) fn istio(filters: &Filters, weir: &Address) -> anyhow::Result<String> {
    let port = port(weir).context("for Istio, --weir must be a Service's full name and port")?;
    let (cluster, host) = (quote(&format!("outbound|{port}||{}", weir.host())), quote(weir.host()));
    let patch = |filter: &String| {
        format!(
            "  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter: {{name: envoy.filters.http.router}}
    patch:
      operation: INSERT_BEFORE
      value:
{}",
            indent(filter, 8)
        )
    };
    let patches: String = filters
        .list(&format!("{{cluster_name: {cluster}, authority: {host}}}"))
        .iter()
        .map(patch)
        .collect();
    let advice = if filters.leases {
        format!(
            "# Give the routes a timeout of at most {}, so that no request outlives its lease.\n",
            seconds(filters.route_timeout)
        )
    } else {
        String::new()
    };
    Ok(format!(
        "{advice}apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {{name: weir, namespace: istio-system}}
spec:
  workloadSelector:
    labels: {{istio: ingressgateway}}
  configPatches:
{patches}"
    ))
}

fn cluster(name: &str, address: &Address) -> String {
    let is_name = port(address).is_some() && address.host().parse::<std::net::IpAddr>().is_err();
    let discovery =
        if is_name { "    type: STRICT_DNS\n    dns_lookup_family: V4_PREFERRED\n" } else { "" };
    format!(
        "  - name: {name}
{discovery}    load_assignment:
      cluster_name: {name}
      endpoints:
      - lb_endpoints:
        - endpoint: {{address: {{{}}}}}
",
        socket(address)
    )
}

fn socket(address: &Address) -> String {
    match port(address) {
        Some(port) => {
            format!("socket_address: {{address: {}, port_value: {port}}}", quote(address.host()))
        }
        None => {
            format!("pipe: {{path: {}}}", quote(address.to_string().trim_start_matches("unix:")))
        }
    }
}

fn port(address: &Address) -> Option<&str> {
    let Address::Tcp(text) = address else { return None };
    text.rsplit(':').next()
}

/// A JSON string is also a YAML one, and a CEL one.
fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn seconds(duration: std::time::Duration) -> String {
    format!("{}s", duration.as_millis() as f64 / 1e3)
}

fn indent(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{line}\n", "")).collect()
}

/// `text` as an item of a list.
fn item(text: &str, by: usize) -> String {
    format!("{:by$}- {}", "", indent(text, by + 2).trim_start())
}
