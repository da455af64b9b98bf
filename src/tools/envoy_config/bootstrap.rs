//! A whole configuration for an Envoy of its own.

use std::net::SocketAddr;

use super::{Filters, TYPES, cluster, indent, item, manager, seconds, socket, weir_cluster};
use crate::net::Address;

pub(crate) fn bootstrap(
    filters: &Filters,
    listen: SocketAddr,
    weir: &Address,
    app: &Address,
) -> String {
    let list: String = filters.list("{cluster_name: weir}").iter().map(|it| item(it, 10)).collect();
    let (listen, timeout) =
        (socket(&Address::Tcp(listen.to_string())), seconds(filters.route_timeout));
    let (manager, limits) =
        (indent(&manager(true, filters.trusted_hops), 10), indent(&filters.virtual_host(), 14));
    let (weir, app) = (item(&weir_cluster(weir), 2), item(&cluster("app", app), 2));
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
{manager}          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {{prefix: /}}
                route: {{cluster: app, timeout: {timeout}}}
{limits}          http_filters:
{list}          - name: envoy.filters.http.router
            typed_config:
              "@type": {TYPES}.filters.http.router.v3.Router
  clusters:
{app}{weir}"#
    )
}
