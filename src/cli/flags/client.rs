//! How commands reach a server.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use prost::Message;
use serde::Serialize;

use super::TokenFlags;
use crate::cli::{block_on, values};
use crate::net::tls::{Authorities, ClientTls, KeyPair};
use crate::net::{Address, Target};
use crate::proto::{RateLimitDescriptor, RateLimitRequest};
use crate::tools::client::{self, Connection};

#[derive(Args)]
pub(in crate::cli) struct CallArgs {
    /// The call's domain
    domain: String,
    /// One descriptor, as KEY=VALUE,KEY=VALUE
    #[arg(required = true, value_name = "DESCRIPTOR", value_parser = values::descriptor)]
    descriptors: Vec<RateLimitDescriptor>,
}

impl CallArgs {
    pub fn request(self) -> RateLimitRequest {
        RateLimitRequest { domain: self.domain, descriptors: self.descriptors, hits_addend: 0 }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub(in crate::cli) struct ServerFlags {
    /// The server: HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    grpc: Address,
    /// How long to wait for an answer
    #[arg(long, default_value = "5s", value_parser = values::duration)]
    timeout: Duration,
    /// Use TLS; each of the flags below implies it
    #[arg(long)]
    tls: bool,
    /// Trust the authorities in this PEM file, not the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Show this certificate to the server
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// The name that the server's certificate must have [default: the address's host]
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
}

impl ServerFlags {
    pub fn target(self) -> Target {
        let tls = ClientTls {
            authorities: Authorities::instead_of_system(self.ca),
            identity: KeyPair::of(self.cert, self.key),
            server_name: self.server_name,
            any_name: false,
        }
        .if_wanted(self.tls);
        Target { address: self.grpc, tls, timeout: self.timeout }
    }

    pub fn call<R: Message + Default>(self, method: &str, request: &impl Message) -> Result<R> {
        let target = self.target();
        let call = async {
            Connection::open(&target).await?.call(&Connection::method(method)?, request).await
        };
        in_time(&target.address, target.timeout, call).map_err(|error| {
            if error.is::<h2::Error>() {
                error.context(format!(
                    "{} broke off the call; check that it serves gRPC, and the TLS flags",
                    target.address
                ))
            } else {
                error
            }
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub(in crate::cli) struct AdminFlags {
    /// The admin listener: HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6070")]
    admin: Address,
    #[command(flatten)]
    token: TokenFlags,
    /// Print the server's JSON
    #[arg(long)]
    pub json: bool,
}

impl AdminFlags {
    pub fn call(
        &self,
        method: http::Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<bytes::Bytes> {
        let token = self.token.read()?;
        in_time(
            &self.admin,
            Duration::from_secs(10),
            client::admin::call(&self.admin, token.as_deref(), method, path, body),
        )
    }
}

fn in_time<T>(
    address: &Address,
    timeout: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    block_on(async {
        tokio::time::timeout(timeout, work)
            .await
            .map_err(|_| anyhow!("{address} did not answer in time"))?
    })
}
