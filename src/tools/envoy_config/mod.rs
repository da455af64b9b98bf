//! Writes the Envoy configuration that a policy needs.

mod addresses;
mod bootstrap;
mod descriptors;
mod filters;
mod istio;
mod routes;
mod script;
mod source;

pub(crate) use bootstrap::bootstrap;
pub(crate) use descriptors::Keys;
pub(crate) use filters::Filters;
pub(crate) use istio::{Gateway, istio};
pub(crate) use routes::Route;
pub(crate) use source::Source;

use crate::net::Address;

const TYPES: &str = "type.googleapis.com/envoy.extensions";

/// The connection manager's settings.
fn manager(normalize_paths: bool, trusted_hops: u32) -> String {
    let hops = format!("xff_num_trusted_hops: {trusted_hops}\n");
    let settings = [
        (true, "use_remote_address: true # or a client could choose its address\n"),
        (trusted_hops > 0, &hops),
        (normalize_paths, "normalize_path: true\nmerge_slashes: true\n"),
    ];
    settings.into_iter().filter_map(|(wanted, lines)| wanted.then_some(lines)).collect()
}

fn weir_cluster(address: &Address) -> String {
    format!(
        r#"{}
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    "@type": {TYPES}.upstreams.http.v3.HttpProtocolOptions
    explicit_http_config: {{http2_protocol_options: {{}}}}
# Envoy admits the requests that a circuit breaker keeps from Weir.
circuit_breakers: {{thresholds: [{{max_requests: 1000000000, max_pending_requests: 1000000000}}]}}"#,
        cluster("weir", address)
    )
}

fn cluster(name: &str, address: &Address) -> String {
    let is_name = port(address).is_some() && address.host().parse::<std::net::IpAddr>().is_err();
    let discovery =
        if is_name { "type: STRICT_DNS\ndns_lookup_family: V4_PREFERRED\n" } else { "" };
    format!(
        "name: {name}
{discovery}load_assignment:
  cluster_name: {name}
  endpoints:
  - lb_endpoints:
    - endpoint: {{address: {{{}}}}}",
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
    text.lines().map(|line| format!("{:by$}{line}", "").trim_end().to_owned() + "\n").collect()
}

/// `text` as an item of a list.
fn item(text: &str, by: usize) -> String {
    format!("{:by$}- {}", "", indent(text, by + 2).trim_start())
}
