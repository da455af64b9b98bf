//! The HTTP filters and the `rate_limits` that a domain's rules call for.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::descriptors::{Keys, has_effect};
use super::source::{CREDENTIAL_HEADER, Source, expression};
use super::{
    TYPES, indent, item, quote,
    script::{Settings, lease_script, script},
    seconds,
};
use crate::algorithm::{Algorithm, Wait};
use crate::call::MAX_DESCRIPTORS;
use crate::control::Signal;
use crate::policy::{Limit, Policy};

/// Envoy's own default.
const ROUTE_TIMEOUT: Duration = Duration::from_secs(15);
/// A request whose turn is further off is refused.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

pub(crate) struct Filters {
    domain: String,
    /// The items of `rate_limits`.
    descriptors: Vec<String>,
    script: String,
    timeout: Duration,
    pub(super) trusted_hops: u32,
    pub(super) route_timeout: Duration,
    /// How long a request under a concurrency limit may last.
    within_lease: Option<Duration>,
    /// Envoy is to call again when the stream ends.
    pub(super) calls_at_the_end: bool,
    pub(super) reads_path: bool,
    /// The script adds [`CREDENTIAL_HEADER`].
    reads_credential: bool,
    /// Envoy is to make requests wait.
    delays: bool,
    /// A controller steers by what the application says of its load.
    reads_load: bool,
}

impl Filters {
    pub fn of(
        policy: &Policy,
        name: &str,
        keys: &Keys,
        timeout: Duration,
        trusted_hops: u32,
    ) -> Result<Self> {
        let domain = policy.domain(name.as_bytes()).context("the policy lacks the domain")?;
        let mut rules = Vec::new();
        domain.rules.visit(&mut |rule| rules.push(rule));
        keys.check(name, &rules)?;
        ensure!(rules.iter().any(|rule| has_effect(rule)), "the domain `{name}` has no limits");
        let limits = || rules.iter().flat_map(|rule| &rule.limits);
        let controllers = domain.controllers.values().collect::<BTreeSet<_>>();
        let controllers = || controllers.iter().map(|&&place| &policy.controllers()[place]);
        let steered = || controllers().filter(|it| it.signal.is_some() && !it.bounds_in_flight());

        let at_the_start = keys.descriptors(&domain.rules, &rules)?;
        ensure!(
            at_the_start.len() <= MAX_DESCRIPTORS,
            "the domain `{name}` needs {} descriptors, and a call holds {MAX_DESCRIPTORS}",
            at_the_start.len()
        );
        let mut descriptors: Vec<_> = (at_the_start.iter())
            .map(|it| actions(&Vec::from_iter(it.iter().map(|(key, source)| source.action(key)))))
            .collect();
        let within_lease = limits().filter_map(lease).min().map(|it| it.mul_f64(0.9));
        let within_lease = within_lease.map(|it| it.max(Duration::from_millis(1)));
        // One report ends all that a lease holds, whichever controller it names.
        descriptors.extend(match controllers().find(|it| it.bounds_in_flight()) {
            Some(controller) => Some(outcome(&controller.name)),
            None => within_lease.map(|_| at_the_end(&[lease_as("weir.release")])),
        });
        descriptors.extend(steered().map(|controller| report(&controller.name)));
        let delays = limits().any(|limit| limit.algorithm.wait() == Some(Wait::Caller));
        let queues = limits().filter(|limit| limit.algorithm.wait() == Some(Wait::Server));
        let hold_with_lease =
            within_lease.and(queues.map(hold).max()).map(|it| it.min(LONGEST_HOLD) + timeout);
        let settings = Settings { trusted_hops, delays, hold_with_lease };
        let hold = limits().map(hold).max().unwrap_or_default().min(LONGEST_HOLD);
        Ok(Self {
            domain: name.into(),
            calls_at_the_end: descriptors.len() > at_the_start.len(),
            descriptors,
            script: script(&at_the_start, &keys.routes, &rules, &settings)?,
            trusted_hops,
            timeout: timeout + hold,
            route_timeout: within_lease.map_or(ROUTE_TIMEOUT, |it| it.min(ROUTE_TIMEOUT)),
            within_lease,
            reads_path: (at_the_start.iter().flatten())
                .any(|(_, source)| matches!(source, Source::Path | Source::Routed(_))),
            reads_credential: at_the_start.iter().flatten().any(|it| it.1.is_credential()),
            delays,
            reads_load: steered().any(|it| matches!(it.signal, Some((Signal::Utilization, _)))),
        })
    }

    /// The virtual host's fields. The filter has `rate_limits` only from Envoy 1.36.
    pub(super) fn virtual_host(&self) -> String {
        let items: String = self.descriptors.iter().map(|it| item(it, 0)).collect();
        let removal = self
            .reads_credential
            .then(|| format!("request_headers_to_remove: [{CREDENTIAL_HEADER}]\n"));
        format!("{}rate_limits:\n{items}", removal.unwrap_or_default())
    }

    /// Those that go before the router. `service` is the value of `envoy_grpc`.
    pub(super) fn list(&self, service: &str) -> Vec<String> {
        let filter = |name: &str, kind: &str, config: &str| {
            let config = indent(config, 2);
            format!(
                "name: {name}\ntyped_config:\n  \"@type\": {TYPES}.filters.http.{kind}\n{config}"
            )
        };
        let lua = |name, script: &str| {
            let config = format!("default_source_code:\n  inline_string: |\n{}", indent(script, 4));
            filter(name, "lua.v3.Lua", &config)
        };
        let limit = format!(
            "domain: {}
timeout: {}
rate_limit_service:
  transport_api_version: V3
  grpc_service: {{envoy_grpc: {service}}}
enable_x_ratelimit_headers: DRAFT_VERSION_03
{RETRY_AFTER}",
            quote(&self.domain),
            seconds(self.timeout),
        );
        // Names of their own keep a route's settings for other filters of these kinds from them.
        let filters = [
            (!self.script.is_empty()).then(|| lua("weir.values", &self.script)),
            self.reads_load.then(|| filter("weir.load", "header_to_metadata.v3.Config", KEEP_LOAD)),
            Some(filter("envoy.filters.http.ratelimit", "ratelimit.v3.RateLimit", &limit)),
            self.delays.then(|| filter("weir.delay", "fault.v3.HTTPFault", DELAY)),
            self.within_lease.map(|longest| lua("weir.lease", &lease_script(longest))),
        ];
        filters.into_iter().flatten().collect()
    }
}

const RETRY_AFTER: &str = r#"response_headers_to_add: # Weir sends this header itself unless the limit is a plain one.
- header: {key: retry-after, value: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:retry_after)%"}
  append_action: ADD_IF_ABSENT"#;
const DELAY: &str = "delay: {header_delay: {}, percentage: {numerator: 100}}";
const KEEP_LOAD: &str = "response_rules:
- header: endpoint-load-metrics
  on_header_present: {metadata_namespace: load, key: orca}
  remove: true";
const LOAD: &str = "metadata:
  descriptor_key: orca
  metadata_key: {key: load, path: [{key: orca}]}
  skip_if_absent: true";

/// Envoy drops the descriptor of a request that has no lease, so a refusal costs no second call.
fn lease_as(key: &str) -> String {
    format!(
        "metadata:
  descriptor_key: {key}
  metadata_key: {{key: envoy.filters.http.ratelimit, path: [{{key: lease}}]}}"
    )
}

fn outcome(controller: &str) -> String {
    at_the_end(&[
        Source::Constant(controller.into()).action("weir.report"),
        lease_as("lease"),
        // A status of 0 says that the stream ended without a response, whatever its flags are.
        expression("status", "has(response.code) ? response.code : 0"),
        expression("flags", "response.flags"),
    ])
}

fn report(controller: &str) -> String {
    at_the_end(&[
        Source::Constant(controller.into()).action("weir.report"),
        expression("latency", "response.backend_latency"),
        expression("status", "response.code"),
        expression("flags", "response.flags"),
        LOAD.into(),
    ])
}

fn at_the_end(list: &[String]) -> String {
    format!("apply_on_stream_done: true\n{}", actions(list))
}

fn actions(list: &[String]) -> String {
    format!("actions:\n{}", list.iter().map(|action| item(action, 0)).collect::<String>())
}

fn lease(limit: &Limit) -> Option<Duration> {
    let Algorithm::Concurrency { lease, .. } = limit.algorithm else { return None };
    Some(lease.into())
}

/// How long Weir may keep a call waiting.
fn hold(limit: &Limit) -> Duration {
    match limit.algorithm {
        Algorithm::Concurrency { max_wait, .. } => max_wait.into(),
        Algorithm::LeakyBucket { queue, wait: Wait::Server } => {
            let windows = queue.unwrap_or(limit.size) as f64 / limit.size.max(1) as f64;
            Duration::from_micros((windows * limit.window.as_micros() as f64) as u64)
        }
        _ => Duration::ZERO,
    }
}
