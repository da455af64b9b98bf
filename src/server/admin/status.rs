//! `GET /v1/status` and `GET /v1/rules`.

use serde::Serialize;
use serde_json::{Value, json};

use crate::server::{PolicySource, service::Service};
use crate::stats::{Count, Kind, Series, Totals};
use crate::store::Store;

/// More domains than this are only counted.
const MAX_DOMAINS: usize = 1_000;

pub(super) fn of(service: &Service) -> Value {
    let (limiter, metrics, config) = (&service.limiter, &service.metrics, &service.config);
    let policy = limiter.core.with_policy(|policy| {
        let mut domains: Vec<_> = policy.domains().map(|domain| &domain.name).collect();
        domains.sort_unstable();
        domains.truncate(MAX_DOMAINS);
        json!({"domains": domains, "domain_count": policy.domain_count(), "rule_count": policy.rule_count()})
    });
    let redis = limiter.store.status();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "healthy": service.is_healthy(),
        "uptime_seconds": metrics.started.elapsed().as_secs(),
        "shadow_mode": config.settings.shadow_mode,
        "policy": policy,
        "reload": metrics.policy_loads.get(),
        "store": {"kind": if redis.is_some() { "redis" } else { "memory" }, "available": redis.as_ref().is_none_or(|it| it.error.is_none()), "redis": redis, "memory": limiter.memory_use(), "max_memory": config.settings.max_memory},
        "xds": matches!(config.policy, PolicySource::Xds(_)).then(|| metrics.xds_streams.get()),
        "state_file": config.state.as_ref().map(|_| metrics.state_saves.get()),
        "certificates": config.tls.as_ref().map(|_| metrics.certificate_loads.get()),
        "controllers": limiter.core.controllers(),
        "most_refused": limiter.core.stats.as_ref().map(|stats| stats.refused_keys.most(10)),
    })
}

#[derive(Serialize)]
pub(super) struct Rules {
    /// When the counts were read, so that two readings give rates.
    uptime_ms: u128,
    rules: Vec<RuleCounts>,
}

/// Descriptors since the start.
#[derive(Serialize)]
struct RuleCounts {
    domain: String,
    /// None for the descriptors that reached no rule.
    rule: Option<String>,
    /// The rule as `/metrics` names it, if that hides a credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    admitted: u64,
    refused: u64,
    /// Those of `admitted` that only shadow mode let pass.
    shadowed: u64,
}

pub(super) fn rules(service: &Service) -> Rules {
    let counts = |(series, totals): (std::sync::Arc<Series>, Totals)| {
        let refused =
            if service.config.settings.shadow_mode { 0 } else { totals[Count::CallsOver] };
        let shadowed = totals[Count::CallsShadowed] + totals[Count::CallsOver] - refused;
        RuleCounts {
            domain: series.domain.clone(),
            rule: (series.kind == Kind::Rule).then(|| series.rule.clone()),
            label: (series.redacted_rule != series.rule).then(|| series.redacted_rule.clone()),
            admitted: totals[Count::CallsOk] + shadowed,
            refused,
            shadowed,
        }
    };
    let all = service.limiter.core.stats.as_ref().map(|stats| stats.by_rule()).unwrap_or_default();
    Rules {
        uptime_ms: service.metrics.started.elapsed().as_millis(),
        rules: all.into_iter().map(counts).filter(|it| it.admitted + it.refused > 0).collect(),
    }
}
