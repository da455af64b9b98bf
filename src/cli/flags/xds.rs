//! Policy from a control plane.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::cli::values::{self, Pairs};
use crate::net::tls::{Authorities, ClientTls, KeyPair};
use crate::net::{Address, Target};
use crate::server::XdsConfig;

#[derive(Args)]
#[command(next_help_heading = "Policy over xDS")]
pub(in crate::cli) struct XdsFlags {
    /// Take the policy from this ADS server, in place of files
    #[arg(long, value_name = "ADDR")]
    pub xds: Option<Address>,
    /// The node id to ask as
    #[arg(long, value_name = "ID", default_value = "default")]
    xds_node_id: String,
    /// The node's metadata, as KEY=VALUE,KEY=VALUE
    #[arg(long, value_name = "PAIRS", value_parser = values::assignments)]
    xds_node_metadata: Option<Pairs>,
    /// A file that gives the rules keys which xDS cannot carry
    #[arg(long, value_name = "FILE")]
    pub xds_overlay: Option<PathBuf>,
    /// Use TLS; each of the flags below implies it
    #[arg(long)]
    xds_tls: bool,
    /// Trust the authorities in this PEM file, not the system's
    #[arg(long, value_name = "FILE")]
    xds_ca: Option<PathBuf>,
    /// Show this certificate
    #[arg(long, value_name = "FILE", requires = "xds_key")]
    xds_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "xds_cert")]
    xds_key: Option<PathBuf>,
    /// The name that the server's certificate must have [default: the address's host]
    #[arg(long, value_name = "NAME")]
    xds_server_name: Option<String>,
}

impl XdsFlags {
    pub fn config(self) -> Option<XdsConfig> {
        let tls = ClientTls {
            authorities: Authorities::instead_of_system(self.xds_ca),
            identity: KeyPair::of(self.xds_cert, self.xds_key),
            server_name: self.xds_server_name,
            any_name: false,
        };
        Some(XdsConfig {
            server: xds_server(self.xds?, tls.if_wanted(self.xds_tls)),
            node_id: self.xds_node_id,
            node_metadata: self.xds_node_metadata.unwrap_or_default(),
            headers: http::HeaderMap::new(),
            overlay: self.xds_overlay,
        })
    }
}

pub(in crate::cli) fn xds_server(address: Address, tls: Option<ClientTls>) -> Target {
    Target { address, tls, timeout: Duration::from_secs(10) }
}
