//! An `EnvoyFilter` for one of Istio's gateways.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};

use super::{Filters, TYPES, indent, manager, port, quote, weir_cluster};
use crate::net::Address;

/// The first minor version of Istio whose Envoy has all that any output uses. Istio drops a field that
/// it does not know without a word.
const OLDEST: u32 = 22;
/// The first with `apply_on_stream_done`.
const OLDEST_FOR_CALLS_AT_THE_END: u32 = 25;

const MANAGER: &str = "envoy.filters.network.http_connection_manager";

pub(crate) struct Gateway {
    pub namespace: String,
    /// A label of its pods.
    pub label: (String, String),
    /// Istio's minor version, if the user has given it.
    pub version: Option<u32>,
}

pub(crate) fn istio(filters: &Filters, gateway: &Gateway, weir: &Address) -> Result<String> {
    let (oldest, what) = if filters.calls_at_the_end {
        (OLDEST_FOR_CALLS_AT_THE_END, "Releasing leases and reporting load need")
    } else {
        (OLDEST, "This filter needs")
    };
    let needs = format!("{what} Istio 1.{oldest} or later");
    ensure!(gateway.version.is_none_or(|version| version >= oldest), "{needs}");

    let (service, mut patches) = service(weir)?;
    let listener = |rest: &str| {
        format!(
            "listener:\n  filterChain:\n    filter:\n      name: {MANAGER}\n{}",
            indent(rest, 6)
        )
    };
    let settings = format!(
        "typed_config:\n  \"@type\": {TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager\n{}",
        indent(&manager(filters.reads_path, filters.trusted_hops), 2)
    );
    patches += &patch("NETWORK_FILTER", &listener(""), "MERGE", &settings);
    let router = listener("subFilter: {name: envoy.filters.http.router}");
    for filter in filters.list(&service) {
        patches += &patch("HTTP_FILTER", &router, "INSERT_BEFORE", &filter);
    }
    patches += &patch("VIRTUAL_HOST", "", "MERGE", &filters.virtual_host());
    let [namespace, label, value] =
        [&gateway.namespace, &gateway.label.0, &gateway.label.1].map(|it| quote(it));
    Ok(format!(
        "# {needs}.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {{name: weir, namespace: {namespace}}}
spec:
  workloadSelector:
    labels: {{{label}: {value}}}
  configPatches:
{patches}"
    ))
}

/// The value of `envoy_grpc`, and the patch that adds its cluster unless Istio has one. Envoy admits
/// every request when the cluster is missing.
fn service(weir: &Address) -> Result<(String, String)> {
    const FULL_NAME: &str = "for Istio, --weir must be a Service's full name and port, such as weir.default.svc.cluster.local:8081";
    let (host, port) = (weir.host(), port(weir).context(FULL_NAME)?);
    if host == "localhost" || host.parse::<IpAddr>().is_ok() {
        let cluster = weir_cluster(weir) + "\nconnect_timeout: 1s";
        return Ok(("{cluster_name: weir}".into(), patch("CLUSTER", "", "ADD", &cluster)));
    }
    // DNS would complete each of these in a pod, but Istio has no cluster of such a name.
    let is_short = host.split('.').count() < 3
        || [".", ".svc", ".svc.cluster"].iter().any(|end| host.ends_with(end));
    ensure!(!is_short && host == host.to_lowercase(), FULL_NAME);
    let cluster = quote(&format!("outbound|{port}||{host}"));
    Ok((format!("{{cluster_name: {cluster}, authority: {}}}", quote(host)), String::new()))
}

fn patch(target: &str, within: &str, operation: &str, value: &str) -> String {
    format!(
        "  - applyTo: {target}
    match:
      context: GATEWAY
{}    patch:
      operation: {operation}
      value:
{}",
        indent(within, 6),
        indent(value, 8)
    )
}
