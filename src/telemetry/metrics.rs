//! `/metrics`.

use std::sync::atomic::Ordering::Relaxed;

use super::{Failures, Reason, ServerMetrics, exposition::Exposition, server_metrics::Attempts};
use crate::stats::{Count, Kind};
use crate::{ControllerStatus, limiter::Limiter, store::Store};

pub(crate) fn prometheus(limiter: &Limiter, metrics: &ServerMetrics) -> String {
    let mut out = Exposition::default();
    decisions(&mut out, limiter);
    out.histogram(
        "weir_call_duration_seconds",
        "Time from reading a call to its reply, waiting included.",
    )
    .latency(("protocol", "grpc"), &metrics.grpc_latency)
    .latency(("protocol", "http"), &metrics.http_latency);
    out.counter(
        "weir_invalid_requests_total",
        "Calls that were not decided because they were invalid.",
    )
    .sample(&[], metrics.invalid_requests.load(Relaxed));
    failures(&mut out, &metrics.failures);

    let memory = limiter.memory_use();
    out.gauge("weir_keys", "Counters in memory.").sample(&[], memory.counters);
    out.gauge("weir_memory_bytes", "Memory that counters take.").sample(&[], memory.bytes);
    out.counter(
        "weir_evictions_total",
        "Counters that were dropped while in use, for want of memory.",
    )
    .sample(&[], memory.evictions);
    out.counter(
        "weir_log_merges_total",
        "Times that a long log had its entries merged, for want of memory.",
    )
    .sample(&[], memory.log_merges);
    out.counter(
        "weir_unlabelled_values_total",
        "Descriptors that were counted without their values, for want of room for a series.",
    )
    .sample(&[], limiter.core.stats.as_ref().map_or(0, |stats| stats.crowded_out()));
    out.gauge("weir_policy_rules", "Rules in force.")
        .sample(&[], limiter.core.with_policy(|policy| policy.rule_count()));
    attempts(&mut out, "policy_load", "load the policy", &metrics.policy_loads);
    attempts(&mut out, "certificate_load", "load the certificates", &metrics.certificate_loads);
    attempts(&mut out, "state_save", "write the state file", &metrics.state_saves);
    attempts(&mut out, "xds_stream", "keep an xDS stream", &metrics.xds_streams);
    if let Some(store) = limiter.store.status() {
        out.gauge("weir_store_up", "1 while Redis answers.")
            .sample(&[], u8::from(store.error.is_none()));
        out.counter("weir_store_fallbacks_total", "Calls that were answered without Redis.")
            .sample(&[], store.fallbacks);
    }
    controllers(&mut out, limiter);
    super::process::describe(&mut out);
    out.0
}

fn failures(out: &mut Exposition, failures: &Failures) {
    for (name, help, reasons) in [
        ("weir_failed_calls_total", "Calls that got no decision.", &Reason::OF_CALLS[..]),
        (
            "weir_failed_connections_total",
            "Connections that broke, or that Weir had to close.",
            &Reason::OF_CONNECTIONS,
        ),
    ] {
        let mut family = out.counter(name, help);
        for reason in reasons {
            family.sample(&[("reason", reason.words().0)], failures.total(*reason));
        }
    }
}

fn decisions(out: &mut Exposition, limiter: &Limiter) {
    let rules = limiter.core.stats.as_ref().map(|stats| stats.by_rule()).unwrap_or_default();
    let mut family = out.counter(
        "weir_decisions_total",
        "Descriptors, by the rule that they reached and its answer.",
    );
    for (series, totals) in rules.iter().filter(|(series, _)| series.kind == Kind::Rule) {
        for (result, count) in [
            ("ok", Count::CallsOk),
            ("over_limit", Count::CallsOver),
            ("shadow", Count::CallsShadowed),
        ] {
            family.sample(
                &[("domain", &series.domain), ("rule", &series.redacted_rule), ("result", result)],
                totals[count],
            );
        }
    }
    let mut family = out.counter(
        "weir_unmatched_descriptors_total",
        "Descriptors that reached no rule. The domain is empty if it is unknown.",
    );
    for (series, totals) in rules.iter().filter(|(series, _)| series.kind != Kind::Rule) {
        family.sample(&[("domain", &series.domain)], totals[Count::CallsOk]);
    }
}

fn attempts(out: &mut Exposition, name: &str, action: &str, attempts: &Attempts) {
    let history = attempts.get();
    out.counter(&format!("weir_{name}s_total"), &format!("Attempts to {action}."))
        .sample(&[("result", "success")], history.successes)
        .sample(&[("result", "failure")], history.failures);
    out.gauge(
        &format!("weir_{name}_failing"),
        &format!("1 if the last attempt to {action} failed."),
    )
    .sample(&[], u8::from(history.error.is_some()));
}

fn controllers(out: &mut Exposition, limiter: &Limiter) {
    type Gauge = (&'static str, &'static str, fn(&ControllerStatus) -> Option<f64>);
    const GAUGES: [Gauge; 12] = [
        ("weir_controller_rate", "Hits a second that the controller allows.", |it| {
            it.in_flight.is_none().then_some(it.rate)
        }),
        ("weir_controller_demand", "Hits a second that its limits would admit.", |it| {
            Some(it.demand)
        }),
        ("weir_controller_admitted", "Hits a second that were admitted.", |it| Some(it.admitted)),
        ("weir_controller_signal", "The median of the reports; a latency is in seconds.", |it| {
            it.reading
        }),
        ("weir_controller_target", "What it aims at; a latency is in seconds.", |it| it.target),
        ("weir_controller_reporters", "Reporters that were heard in the last 5 seconds.", |it| {
            it.in_flight.is_none().then_some(it.reporters as f64)
        }),
        ("weir_controller_silent", "1 while no reports or releases come.", |it| {
            Some(it.silent.into())
        }),
        ("weir_controller_in_flight", "Requests that it takes to be under way.", |it| {
            Some(it.in_flight.as_ref()?.count as f64)
        }),
        ("weir_controller_in_flight_limit", "Requests that it allows under way.", |it| {
            Some(it.in_flight.as_ref()?.limit as f64)
        }),
        ("weir_controller_base_latency_seconds", "The mean latency without a queue.", |it| {
            it.in_flight.as_ref()?.base_latency
        }),
        (
            "weir_controller_abandoned_ratio",
            "The part of ended requests that was abandoned.",
            |it| Some(it.in_flight.as_ref()?.abandoned),
        ),
        ("weir_controller_failed_ratio", "The part of ended requests that failed.", |it| {
            Some(it.in_flight.as_ref()?.failed)
        }),
    ];
    let all = limiter.core.controllers();
    for (name, help, read) in GAUGES {
        let mut family = out.gauge(name, help);
        for (status, value) in all.iter().filter_map(|status| Some((status, read(status)?))) {
            family.sample(&[("domain", &status.domain), ("controller", &status.name)], value);
        }
    }
    let mut family = out.counter(
        "weir_invalid_reports_total",
        "Load reports that were unusable. The controller is empty if it is unknown.",
    );
    family.sample(&[("domain", ""), ("controller", "")], limiter.core.stray_reports());
    for status in &all {
        family.sample(
            &[("domain", &status.domain), ("controller", &status.name)],
            status.invalid_reports,
        );
    }
}
