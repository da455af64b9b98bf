//! Sends spans to where the standard `OTEL_EXPORTER_OTLP_*` variables say.
//!
//! The library reads the headers and the compression. TLS is ours, so that it trusts as all else does.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Uri;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use opentelemetry_sdk::{Resource, error::OTelSdkResult};
use tokio::runtime::Handle;

use super::TraceProtocol;
use crate::net::tls::{self, Authorities, ClientTls, KeyPair};
use crate::net::{Address, Target};

/// Batches are exported from a plain thread, but the exporter's sockets need a runtime.
#[derive(Debug)]
pub(super) struct Exporter(opentelemetry_otlp::SpanExporter, Handle);

impl Exporter {
    pub fn new(protocol: TraceProtocol) -> Result<Self> {
        let url = setting("ENDPOINT").map(with_scheme);
        let secure = url.as_ref().filter(|url| url.to_lowercase().starts_with("https:"));
        let secure = secure.map(|url| secure_collector(url)).transpose()?;
        let builder = opentelemetry_otlp::SpanExporter::builder();
        let exporter = match protocol {
            TraceProtocol::Grpc => {
                let mut builder = builder.with_tonic().with_protocol(Protocol::Grpc);
                if let Some(collector) = secure {
                    let endpoint = collector.endpoint()?.timeout(collector.timeout);
                    builder = builder.with_channel(
                        endpoint
                            .connect_with_connector_lazy(collector.connector(tls::Protocol::Grpc)),
                    );
                }
                builder.with_endpoint(url.unwrap_or_default()).build()
            }
            TraceProtocol::Http => {
                let mut builder = builder.with_http().with_protocol(Protocol::HttpBinary);
                if let Some(collector) = secure {
                    let connector = collector.connector(tls::Protocol::Other);
                    builder = builder.with_http_client(HyperClient::new(
                        connector,
                        collector.timeout,
                        None,
                    ));
                }
                let with_path = |url: String| match variable("TRACES_ENDPOINT") {
                    Some(_) => url,
                    None => format!("{}/v1/traces", url.trim_end_matches('/')),
                };
                builder.with_endpoint(url.map(with_path).unwrap_or_default()).build()
            }
        };
        Ok(Self(exporter?, Handle::current()))
    }
}

fn with_scheme(url: String) -> String {
    let insecure = setting("INSECURE").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    match (url.contains("://"), insecure) {
        (true, _) => url,
        (false, true) => format!("http://{url}"),
        (false, false) => format!("https://{url}"),
    }
}

fn secure_collector(url: &str) -> Result<Target> {
    let url: Uri = url.parse().context("its endpoint is not a URL")?;
    let (host, port) = (url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
    let path = |name| setting(name).map(Into::into);
    let tls = ClientTls {
        authorities: Authorities::instead_of_system(path("CERTIFICATE")),
        identity: KeyPair::of(path("CLIENT_CERTIFICATE"), path("CLIENT_KEY")),
        ..ClientTls::default()
    };
    tls.load()?;
    let timeout = setting("TIMEOUT").and_then(|it| it.parse().ok()).unwrap_or(10_000);
    Ok(Target {
        address: Address::Tcp(format!("{host}:{port}")),
        tls: Some(tls),
        timeout: Duration::from_millis(timeout),
    })
}

/// The variable for traces, or else the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("TRACES_{name}")).or_else(|| variable(name))
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(format!("OTEL_EXPORTER_OTLP_{name}")).ok()?;
    Some(value.trim().to_owned()).filter(|it| !it.is_empty())
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let mut export = std::pin::pin!(self.0.export(batch));
        let exported = std::future::poll_fn(|cx| {
            let _inside = self.1.enter();
            export.as_mut().poll(cx)
        });
        exported.await.inspect_err(|error| tracing::warn!(%error, "cannot export traces"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
