use std::process::ExitCode;
use std::time::Duration;

use super::{flags::DomainArgs, values};
use crate::net::Address;
use crate::tools::envoy_config::{Filters, Gateway, Keys, Route, Source, bootstrap, istio};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir envoy-config policy.yaml --map user=header:x-user --upstream 127.0.0.1:3000 > envoy.yaml
  weir envoy-config policy.yaml --route generic_key=login:/login --route generic_key=browse:/ > envoy.yaml
  weir envoy-config policy.yaml --map user=header:x-user --istio --weir weir.default.svc.cluster.local:8081 | kubectl apply -f -")]
pub(super) struct EnvoyConfig {
    /// Where a key's value comes from: header:NAME, whole-header:NAME, address, path, method, host or const:TEXT
    #[arg(long, value_name = "KEY=SOURCE", value_parser = mapping)]
    map: Vec<(String, Source)>,
    /// Send a constant only for the paths under a prefix; a key's longest prefix wins
    #[arg(long, value_name = "KEY=VALUE:/PREFIX")]
    route: Vec<Route>,
    /// How many proxies in front of Envoy add to X-Forwarded-For
    #[arg(long, value_name = "N", default_value_t = 0)]
    trusted_hops: u32,
    /// Weir's gRPC listener, as Envoy reaches it
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    weir: Address,
    /// Where Envoy listens
    #[arg(
        long,
        value_name = "IP:PORT",
        default_value = "127.0.0.1:10000",
        conflicts_with = "istio"
    )]
    listen: std::net::SocketAddr,
    /// Your application
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:10001", conflicts_with = "istio")]
    upstream: Address,
    /// How long Envoy waits for Weir before it admits, besides the waits that the policy asks for
    #[arg(long, default_value = "100ms", value_parser = values::positive_duration)]
    timeout: Duration,
    /// Print an EnvoyFilter for Istio's ingress gateway, not a bootstrap
    #[arg(long, requires = "weir")]
    istio: bool,
    /// Your Istio's version, to be refused a filter that it cannot run
    #[arg(long, value_name = "1.MINOR", requires = "istio", value_parser = minor_version)]
    istio_version: Option<u32>,
    /// The namespace of the gateway's pods
    #[arg(long, default_value = "istio-system", requires = "istio")]
    namespace: String,
    /// A label of the gateway's pods
    #[arg(long, value_name = "KEY=VALUE", default_value = "istio=ingressgateway", requires = "istio", value_parser = label)]
    selector: (String, String),
    #[command(flatten)]
    policy: DomainArgs,
}

impl EnvoyConfig {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (policy, domain) = self.policy.load(|options| options)?;
        let keys = Keys { map: self.map, routes: self.route };
        let filters = Filters::of(&policy, &domain, &keys, self.timeout, self.trusted_hops)?;
        super::print(if self.istio {
            let gateway = Gateway {
                namespace: self.namespace,
                label: self.selector,
                version: self.istio_version,
            };
            istio(&filters, &gateway, &self.weir)?
        } else {
            bootstrap(&filters, self.listen, &self.weir, &self.upstream)
        })
    }
}

fn mapping(text: &str) -> Result<(String, Source), String> {
    let (key, source) =
        text.split_once('=').ok_or("write KEY=SOURCE, such as user=header:x-user")?;
    Ok((key.into(), source.parse()?))
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("write KEY=VALUE, such as istio=ingressgateway")?;
    Ok((key.into(), value.into()))
}

fn minor_version(text: &str) -> Result<u32, &'static str> {
    let minor = text.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse().ok());
    minor.ok_or("write a version such as 1.28")
}
