//! The HTTP filters that a domain's rules call for.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::actions::{ADDRESS_HEADER, Source, expression};
use super::{TYPES, item, quote, seconds};
use crate::algorithm::{Algorithm, Wait};
use crate::control::Signal;
use crate::policy::{Limit, Policy, Rule, RulePath, Selector};

/// Envoy's own default.
const ROUTE_TIMEOUT: Duration = Duration::from_secs(15);
/// A request whose turn is further off is refused.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

pub(crate) struct Filters {
    domain: String,
    /// The items of `rate_limits`.
    descriptors: Vec<String>,
    timeout: Duration,
    pub(super) route_timeout: Duration,
    pub(super) leases: bool,
    /// Envoy is to make requests wait.
    delays: bool,
    /// A controller steers by what the application says of its load.
    reads_load: bool,
}

impl Filters {
    pub fn of(
        policy: &Policy,
        name: &str,
        map: &[(String, Source)],
        timeout: Duration,
    ) -> Result<Self> {
        let domain = policy.domain(name.as_bytes()).context("the policy lacks the domain")?;
        let mut rules = Vec::new();
        domain.rules.visit(&mut |rule| rules.push(rule));
        for (key, source) in map {
            ensure!(
                rules.iter().any(|rule| *rule.path.key == *key),
                "the domain `{name}` has no key `{key}`"
            );
            let Source::Constant(text) = source else { continue };
            let may_match = |rule: &&Rule| {
                *rule.path.key == *key
                    && !matches!(&rule.selector, Selector::Exact(value) if **value != *text)
            };
            ensure!(rules.iter().any(may_match), "no rule matches `{key}={text}`");
        }
        rules.retain(|rule| !rule.limits.is_empty() || !rule.replaces.is_empty());
        ensure!(!rules.is_empty(), "the domain `{name}` has no limits");
        let limits = || rules.iter().flat_map(|rule| &rule.limits);
        let shortest_lease = limits().filter_map(lease).min();
        let controllers = domain.controllers.values().collect::<BTreeSet<_>>();
        let steered = || {
            controllers
                .iter()
                .map(|&&place| &policy.controllers()[place])
                .filter(|it| it.signal.is_some())
        };

        let mut descriptors = descriptors(&rules, map)?;
        descriptors.extend(shortest_lease.map(|_| at_the_end(&[RELEASE.into()])));
        descriptors.extend(steered().map(|controller| report(&controller.name)));
        Ok(Self {
            domain: name.into(),
            descriptors,
            timeout: timeout + limits().map(hold).max().unwrap_or_default().min(LONGEST_HOLD),
            route_timeout: shortest_lease.map_or(ROUTE_TIMEOUT, |it| {
                it.mul_f64(0.9).clamp(Duration::from_millis(1), ROUTE_TIMEOUT)
            }),
            leases: shortest_lease.is_some(),
            delays: limits().any(|limit| limit.algorithm.wait() == Some(Wait::Caller)),
            reads_load: steered().any(|it| matches!(it.signal, Some((Signal::Utilization, _)))),
        })
    }

    /// Those that go before the router. `service` is the value of `envoy_grpc`.
    pub(super) fn list(&self, service: &str) -> Vec<String> {
        let filter = |name: &str, kind: &str, config: &str| {
            let config = super::indent(config, 2);
            format!(
                "name: envoy.filters.http.{name}\ntyped_config:\n  \"@type\": {TYPES}.filters.http.{name}.v3.{kind}\n{config}"
            )
        };
        let limit = format!(
            "domain: {}
timeout: {}
rate_limit_service:
  transport_api_version: V3
  grpc_service: {{envoy_grpc: {service}}}
enable_x_ratelimit_headers: DRAFT_VERSION_03
rate_limits:
{}",
            quote(&self.domain),
            seconds(self.timeout),
            self.descriptors.iter().map(|descriptor| item(descriptor, 0)).collect::<String>()
        );
        let address = format!(
            "- append:\n    header: {{key: {ADDRESS_HEADER}, value: \"%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%\"}}\n    append_action: OVERWRITE_IF_EXISTS_OR_ADD"
        );
        let mutations = [
            self.delays.then_some(NO_CHOSEN_DELAY),
            limit.contains(ADDRESS_HEADER).then_some(&address),
        ];
        let mutations: String =
            mutations.into_iter().flatten().map(|it| super::indent(it, 2)).collect();
        let filters = [
            (!mutations.is_empty()).then(|| {
                filter(
                    "header_mutation",
                    "HeaderMutation",
                    &format!("mutations:\n  request_mutations:\n{mutations}"),
                )
            }),
            self.reads_load.then(|| filter("header_to_metadata", "Config", KEEP_LOAD)),
            Some(filter("ratelimit", "RateLimit", &limit)),
            self.delays.then(|| filter("fault", "HTTPFault", DELAY)),
        ];
        filters.into_iter().flatten().collect()
    }
}

const NO_CHOSEN_DELAY: &str = "# With either header, a client could skip its delay.
- remove: x-envoy-fault-delay-request
- remove: x-envoy-fault-delay-request-percentage";
const DELAY: &str = "delay: {header_delay: {}, percentage: {numerator: 100}}";
const KEEP_LOAD: &str = "response_rules:
- header: endpoint-load-metrics
  on_header_present: {metadata_namespace: load, key: orca}
  remove: true";
const RELEASE: &str = "metadata:
  descriptor_key: weir.release
  metadata_key: {key: envoy.filters.http.ratelimit, path: [{key: lease}]}";
const LOAD: &str = "metadata:
  descriptor_key: orca
  metadata_key: {key: load, path: [{key: orca}]}
  skip_if_absent: true";

/// One for each different way down to a limit.
fn descriptors(rules: &[&Rule], map: &[(String, Source)]) -> Result<Vec<String>> {
    let (mut seen, mut unmapped, mut all) = (HashSet::new(), BTreeSet::new(), Vec::new());
    for rule in rules {
        let mut entries = Vec::new();
        for level in rule.path.levels() {
            match source(level, map) {
                Some(source) => entries.push((&*level.key, source)),
                None => _ = unmapped.insert(format!("--map {}=SOURCE", level.key)),
            }
        }
        if seen.insert(entries.clone()) {
            all.push(actions(
                &entries.iter().map(|(key, source)| source.action(key)).collect::<Vec<_>>(),
            ));
        }
    }
    let flags: Vec<_> = unmapped.into_iter().collect();
    ensure!(
        flags.is_empty(),
        "say where each key's value comes from with {}, where SOURCE is header:NAME, address, path, method, host or const:TEXT",
        flags.join(" ")
    );
    Ok(all)
}

/// A key that is named after a source needs no mapping.
fn source(level: &RulePath, map: &[(String, Source)]) -> Option<Source> {
    let mapped = map.iter().rfind(|(key, _)| **key == *level.key).map(|(_, source)| source.clone());
    let constant = &*level.key == "generic_key" && !level.value.is_empty();
    mapped
        .or_else(|| constant.then(|| Source::Constant(level.value.to_string())))
        .or_else(|| level.key.parse().ok())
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
    Some(Duration::from_micros(lease))
}

/// How long Weir may keep a call waiting.
fn hold(limit: &Limit) -> Duration {
    Duration::from_micros(match limit.algorithm {
        Algorithm::Concurrency { max_wait, .. } => max_wait,
        Algorithm::LeakyBucket { queue, wait: Wait::Server } => {
            (queue.unwrap_or(limit.size) as f64 / limit.size.max(1) as f64 * limit.window as f64)
                as u64
        }
        _ => 0,
    })
}
