//! The read-only pages of envoyproxy/ratelimit's debug port.

use std::fmt::Write;

use crate::proto::rate_limit_response::rate_limit::Unit;
use crate::server::service::Service;
use crate::telemetry::ratelimit;
use crate::{Policy, text::Escaped};

pub(super) const INDEX: &str = "/rlconfig: the limits in force\n/stats: statistics\n";

pub(super) fn page(path: &str, service: &Service) -> Option<String> {
    match path {
        "/rlconfig" => Some(service.limiter.core.with_policy(limits)),
        "/stats" => Some(
            ratelimit::counters(&service.limiter, &service.metrics)
                .iter()
                .map(|(name, count)| format!("{name}: {count}\n"))
                .collect(),
        ),
        _ => None,
    }
}

fn limits(policy: &Policy) -> String {
    let mut page = String::new();
    for domain in policy.domains() {
        domain.rules.visit(&mut |rule| {
            let unlimited = rule.unlimited.then_some((None, 0));
            for (period, size) in rule.limits.iter().map(|limit| (limit.period, limit.size)).chain(unlimited) {
                let name = format!("{}.{}", domain.name, rule.path.labels().join("."));
                let unit = period.map_or(Unit::Unknown, |(_, unit)| unit.into()).as_str_name();
                let multiple = period.filter(|(count, _)| *count > 1).map_or(String::new(), |(count, _)| format!(" unit_multiplier={count}"));
                let (name, shadow, quota) = (Escaped(name.as_bytes()), rule.shadow, rule.quota);
                let _ = writeln!(page, "{name}: unit={unit}{multiple} requests_per_unit={size}, shadow_mode: {shadow}, quota_mode: {quota}");
            }
        });
    }
    page
}
