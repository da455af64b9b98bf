//! Envoy on the output of `envoy-config`, between Weir and a backend that records.

use super::raw::{Backend, Protocol, Request};
use crate::support::envoy::{Envoy, generated, on_each_envoy, with_istio_patches};
use crate::support::{app::App, free_port, http, policy, weir::Weir};

/// Stands for this limit in a test's rules.
const ONCE: &str = "rate_limit: {algorithm: sliding_log, limit: 1, window: 1h}";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Bootstrap,
    Istio,
}

/// Runs `test` for both outputs on each Envoy.
pub async fn on_each_output(test: impl AsyncFn(Output)) {
    on_each_envoy(async |_| {
        for output in [Output::Bootstrap, Output::Istio] {
            println!("with {output:?}");
            test(output).await;
        }
    })
    .await;
}

/// Puts `app` in place of a site's backend.
pub fn to(app: &App) -> impl Fn(String, &str) -> String {
    move |config, backend| {
        let port = regex_lite::Regex::new(&format!(r"\b{}\b", &backend["127.0.0.1:".len()..]));
        port.unwrap().replace(&config, app.port.to_string()).into_owned()
    }
}

pub struct Site {
    pub envoy: Envoy,
    pub weir: Weir,
    backend: Backend,
}

impl Site {
    pub async fn start(output: Output, rules: &str, flags: &str) -> Self {
        Self::start_with(output, rules, flags, |config, _| config).await
    }

    /// `adjust` gets the bootstrap and the backend's address.
    pub async fn start_with(
        output: Output,
        rules: &str,
        flags: &str,
        adjust: impl Fn(String, &str) -> String,
    ) -> Self {
        let policy = policy(&rules.replace("ONCE", ONCE));
        let (weir, backend, port) = (Weir::serve(&policy), Backend::start().await, free_port());
        let (grpc, app) = (&weir.grpc, &backend.address);
        let config = match output {
            Output::Bootstrap => generated(
                &policy,
                &format!(
                    "{flags} --timeout 10s --weir {grpc} --listen 127.0.0.1:{port} --upstream {app}"
                ),
            ),
            Output::Istio => {
                let filter = generated(&policy, &format!("{flags} --istio --weir {grpc}"));
                with_istio_patches(&filter, port, grpc, app)
            }
        };
        Self { envoy: Envoy::run(&adjust(config, app), port).await, weir, backend }
    }

    /// The request as the backend read it, if it got that far.
    pub async fn forwards(&self, request: &Request, protocol: Protocol) -> Option<Request> {
        let answer = request.send(&self.envoy.address, protocol);
        let answered = tokio::time::timeout(std::time::Duration::from_secs(30), answer).await;
        assert!(
            answered.is_ok(),
            "no answer over {protocol:?} to {:.1000}",
            format!("{request:?}")
        );
        let mut read = self.backend.take();
        assert!(read.len() <= 1, "one request became {read:?}");
        read.pop()
    }

    pub async fn status(&self, path: &str, headers: &[(&str, &str)]) -> u16 {
        let headers: Vec<_> = headers.iter().map(|(name, it)| (*name, it.as_bytes())).collect();
        let status = self.envoy.get(path, &headers).await.status;
        self.backend.take();
        status
    }

    /// How many calls each rule has refused.
    pub async fn refusals(&self) -> Vec<u64> {
        let rules = http::get(&self.weir.admin, "/v1/rules", &[]).await.body;
        let counts = regex_lite::Regex::new(r#""admitted":\d+,"refused":(\d+)"#).unwrap();
        counts.captures_iter(&rules).map(|it| it[1].parse().unwrap()).collect()
    }
}
