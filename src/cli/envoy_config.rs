use std::process::ExitCode;
use std::time::Duration;

use super::{flags::DomainArgs, values};
use crate::net::Address;
use crate::tools::envoy_config::{Filters, Source, bootstrap, istio};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir envoy-config policy.yaml --map user=header:x-user --upstream 127.0.0.1:3000 > envoy.yaml
  weir envoy-config policy.yaml --map user=header:x-user --istio --weir weir.default.svc.cluster.local:8081 | kubectl apply -f -")]
pub(super) struct EnvoyConfig {
    /// Where a key's value comes from: header:NAME, address, path, method, host or const:TEXT
    #[arg(long, value_name = "KEY=SOURCE", value_parser = mapping)]
    map: Vec<(String, Source)>,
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
    #[command(flatten)]
    policy: DomainArgs,
}

impl EnvoyConfig {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (policy, domain) = self.policy.load(|options| options)?;
        let filters = Filters::of(&policy, &domain, &self.map, self.timeout)?;
        super::print(if self.istio {
            istio(&filters, &self.weir)?
        } else {
            bootstrap(&filters, self.listen, &self.weir, &self.upstream)
        })
    }
}

fn mapping(text: &str) -> Result<(String, Source), &'static str> {
    let (key, source) =
        text.split_once('=').ok_or("write KEY=SOURCE, such as user=header:x-user")?;
    Ok((key.into(), source.parse()?))
}
