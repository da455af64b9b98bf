//! envoyproxy/ratelimit's statistics under its own names, so that its dashboards keep working.

mod statsd;

pub(crate) use statsd::{Mogrifier, Statsd, StatsdConfig, StatsdProtocol};

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::atomic::Ordering::Relaxed;

use super::{ServerMetrics, exposition::Exposition, process};
use crate::stats::{Count, Kind, Totals};
use crate::{limiter::Limiter, store::Store};

/// Each statistic of a rule, with the counts that add up to it.
const RULE_STATS: [(&str, &[Count]); 6] = [
    ("total_hits", &[Count::HitsWithin, Count::HitsRefused]),
    ("within_limit", &[Count::HitsWithin]),
    ("near_limit", &[Count::HitsNear]),
    ("over_limit", &[Count::HitsOver]),
    ("shadow_mode", &[Count::HitsShadowed]),
    ("total_negative_hits", &[Count::HitsRefunded]),
];

const METHOD: (&str, &str) = ("grpc_method", "ShouldRateLimit");

pub(crate) fn prometheus(limiter: &Limiter, metrics: &ServerMetrics) -> String {
    let mut out = Exposition::default();
    // The labels name only two levels, so deeper rules add up.
    let mut rules = BTreeMap::<Vec<String>, Totals>::new();
    for (mut path, totals) in rule_paths(limiter) {
        path.truncate(3);
        rules.entry(path).and_modify(|sum| *sum = sum.plus(totals)).or_insert(totals);
    }
    for (stat, counts) in RULE_STATS {
        let name = format!("ratelimit_service_rate_limit_{stat}");
        let mut family = out.counter(&name, "Hits, by the first two levels of their rule.");
        for (path, totals) in &rules {
            let labels: Vec<_> = ["domain", "key1", "key2"]
                .into_iter()
                .zip(path.iter().map(String::as_str))
                .collect();
            family.sample(&labels, sum(totals, counts));
        }
    }
    let service = ServiceStats::of(limiter, metrics);
    out.counter("ratelimit_service_config_load_success", "Policies that loaded.")
        .sample(&[], service.loads);
    out.counter("ratelimit_service_config_load_error", "Policies that did not load.")
        .sample(&[], service.load_errors);
    out.counter("ratelimit_service_global_shadow_mode", "Calls that only SHADOW_MODE admitted.")
        .sample(&[], service.rescued);
    out.counter(
        "ratelimit_service_should_rate_limit_error",
        "Calls that were invalid, or that Redis did not answer.",
    )
    .sample(&[("err_type", "service_error")], service.invalid)
    .sample(&[("err_type", "redis_error")], service.store_errors);
    out.counter("ratelimit_service_total_requests", "gRPC calls.")
        .sample(&[METHOD], service.requests);
    out.histogram("ratelimit_service_response_time_seconds", "The time that gRPC calls took.")
        .latency(METHOD, &metrics.grpc_latency);
    process::describe(&mut out);
    out.0
}

/// Every counter by its dotted name.
pub(crate) fn counters(limiter: &Limiter, metrics: &ServerMetrics) -> BTreeMap<String, u64> {
    let service = ServiceStats::of(limiter, metrics);
    let mut counters = BTreeMap::from([
        ("ratelimit.service.config_load_success".into(), service.loads),
        ("ratelimit.service.config_load_error".into(), service.load_errors),
        ("ratelimit.service.global_shadow_mode".into(), service.rescued),
        ("ratelimit.service.call.should_rate_limit.service_error".into(), service.invalid),
        ("ratelimit.service.call.should_rate_limit.redis_error".into(), service.store_errors),
        ("ratelimit_server.ShouldRateLimit.total_requests".into(), service.requests),
    ]);
    for (path, totals) in rule_paths(limiter) {
        for (stat, counts) in RULE_STATS {
            let count = counters
                .entry(format!("ratelimit.service.rate_limit.{}.{stat}", path.join(".")))
                .or_insert(0u64);
            *count = count.wrapping_add(sum(&totals, counts));
        }
    }
    counters
}

struct ServiceStats {
    loads: u64,
    load_errors: u64,
    rescued: u64,
    invalid: u64,
    store_errors: u64,
    requests: u64,
}

impl ServiceStats {
    fn of(limiter: &Limiter, metrics: &ServerMetrics) -> Self {
        let loads = metrics.policy_loads.get();
        Self {
            loads: loads.successes,
            load_errors: loads.failures,
            rescued: limiter
                .core
                .stats
                .as_ref()
                .map_or(0, |stats| stats.rescued_calls.load(Relaxed)),
            invalid: metrics.invalid_requests.load(Relaxed),
            store_errors: limiter.store.status().map_or(0, |store| store.fallbacks),
            requests: metrics.grpc_latency.buckets().iter().sum(),
        }
    }
}

/// The domain and the labels of each rule that has counted hits, with its totals.
fn rule_paths(limiter: &Limiter) -> impl Iterator<Item = (Vec<String>, Totals)> {
    let all = limiter.core.stats.as_ref().map(|stats| stats.all()).unwrap_or_default().into_iter();
    all.filter(|series| series.kind == Kind::Rule && !series.labels.is_empty()).map(|series| {
        (
            [&series.domain].into_iter().chain(&series.labels).map(|it| sanitize(it)).collect(),
            series.totals(),
        )
    })
}

fn sum(totals: &Totals, counts: &[Count]) -> u64 {
    counts.iter().fold(0, |sum, count| sum.wrapping_add(totals[*count]))
}

/// Colons, pipes and the dots of IPv4 addresses become underscores.
fn sanitize(label: &str) -> String {
    let is_separator = |character: char| !character.is_ascii_digit() && character != '.';
    let clean = |piece: &str| {
        let is_address =
            piece.trim_end_matches(is_separator).trim_matches('.').parse::<Ipv4Addr>().is_ok();
        piece.replace(
            |character| matches!(character, ':' | '|') || character == '.' && is_address,
            "_",
        )
    };
    label.split_inclusive(is_separator).map(clean).collect()
}
