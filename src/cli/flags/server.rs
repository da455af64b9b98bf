//! Who may connect.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use crate::cli::values;
use crate::net::tls::{Authorities, KeyPair, ServerTls};

#[derive(Args)]
#[command(next_help_heading = "TLS for gRPC")]
pub(in crate::cli) struct TlsFlags {
    /// The server's certificate chain, in PEM; it is reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Demand a client certificate from one of these authorities
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Demand that it has one of these DNS names, IP addresses or URIs
    #[arg(long, value_name = "NAME", requires = "tls_client_ca", value_delimiter = ',')]
    tls_client_name: Vec<String>,
}

impl TlsFlags {
    pub fn settings(self) -> Option<ServerTls> {
        let identity = KeyPair::of(self.tls_cert, self.tls_key)?;
        Some(ServerTls {
            identity,
            client_authorities: self.tls_client_ca.map(Authorities::File),
            client_names: self.tls_client_name,
        })
    }
}

#[derive(Args)]
pub(in crate::cli) struct TokenFlags {
    /// A file that holds the admin API's bearer token; or set WEIR_ADMIN_TOKEN
    #[arg(long, value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
}

impl TokenFlags {
    /// The token has no flag of its own, since other users can read a command line.
    pub fn read(&self) -> Result<Option<String>> {
        let from_file = self.admin_token_file.as_deref().map(values::secret_file).transpose()?;
        let token = from_file
            .or_else(|| values::variable("WEIR_ADMIN_TOKEN").map(|token| token.trim().into()));
        let usable =
            |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            token.as_ref().is_none_or(usable),
            "the admin token must be printable ASCII without spaces"
        );
        Ok(token)
    }
}
