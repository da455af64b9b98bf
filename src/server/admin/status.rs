//! `GET /v1/status`.

use serde_json::{Value, json};

use crate::server::service::Service;

/// More domains than this are only counted.
const MAX_DOMAINS: usize = 1_000;

pub(super) fn of(service: &Service) -> Value {
    let (engine, meters, config) = (&service.engine, &service.meters, &service.config);
    let policy = engine.with_policy(|policy| {
        let mut domains: Vec<_> = policy.domains().map(|domain| &domain.name).collect();
        domains.sort_unstable();
        domains.truncate(MAX_DOMAINS);
        json!({"domains": domains, "domain_count": policy.domain_count(), "rule_count": policy.rule_count()})
    });
    let redis = engine.store_status();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "healthy": service.is_healthy(),
        "uptime_seconds": meters.started.elapsed().as_secs(),
        "shadow_mode": config.settings.shadow_mode,
        "policy": policy,
        "reload": meters.policy_loads.get(),
        "store": {"kind": if redis.is_some() { "redis" } else { "memory" }, "available": redis.as_ref().is_none_or(|it| it.error.is_none()), "redis": redis, "memory": engine.memory_use(), "max_memory": config.settings.max_memory},
        "state_file": config.state.as_ref().map(|_| meters.state_saves.get()),
        "certificates": config.tls.as_ref().map(|_| meters.certificate_loads.get()),
        "controllers": engine.controllers(),
    "most_refused": engine.stats().map(|stats| stats.refused_keys.most(10)),
    })
}
