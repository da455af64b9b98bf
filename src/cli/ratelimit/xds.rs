//! The `CONFIG_GRPC_XDS_*` variables.

use std::path::PathBuf;

use anyhow::Result;

use super::environment::Environment;
use crate::cli::{flags::xds_server, values};
use crate::net::Address;
use crate::net::tls::{Authorities, ClientTls};
use crate::server::XdsConfig;

pub(super) fn config(env: &Environment, overlay: Option<PathBuf>) -> Result<XdsConfig> {
    let address = env.parse("CONFIG_GRPC_XDS_SERVER_URL", address)?;
    let tls = env.switch("CONFIG_GRPC_XDS_SERVER_USE_TLS")?.then(|| ClientTls {
        authorities: Authorities::besides_system(env.path("CONFIG_GRPC_XDS_SERVER_TLS_CACERT")),
        identity: env.key_pair("CONFIG_GRPC_XDS_CLIENT_TLS_CERT", "CONFIG_GRPC_XDS_CLIENT_TLS_KEY"),
        server_name: env.text("CONFIG_GRPC_XDS_SERVER_TLS_SAN"),
        any_name: false,
    });
    let metadata = env.text("CONFIG_GRPC_XDS_NODE_METADATA").unwrap_or_default();
    let pairs = metadata.split(',').filter_map(|item| values::assignments(item).ok());
    Ok(XdsConfig {
        server: xds_server(address.unwrap_or(Address::Tcp("localhost:18000".into())), tls),
        node_id: env.text("CONFIG_GRPC_XDS_NODE_ID").unwrap_or("default".into()),
        node_metadata: pairs.flatten().collect(),
        headers: env
            .parse("CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS", headers)?
            .unwrap_or_default(),
        overlay,
    })
}

/// A target as gRPC writes it: it may name its resolver, and leave out the host or the port.
fn address(target: &str) -> Result<Address, &'static str> {
    let resolvers = ["dns:///", "passthrough:///"];
    let target = resolvers.iter().find_map(|it| target.strip_prefix(it)).unwrap_or(target);
    let target =
        target.strip_prefix("dns:").filter(|it| it.parse::<u16>().is_err()).unwrap_or(target);
    match target.strip_prefix(':') {
        Some(port) => format!("localhost:{port}").parse(),
        None if target.ends_with(']') || !target.contains(':') => format!("{target}:443").parse(),
        None => target.parse(),
    }
}

fn headers(text: &str) -> Result<http::HeaderMap, &'static str> {
    let header = |(name, value): (String, String)| {
        Some((name.parse::<http::HeaderName>().ok()?, value.parse().ok()?))
    };
    let headers = values::labels(text)?.into_iter().map(header);
    headers.collect::<Option<_>>().ok_or("it has a header that is not valid")
}
