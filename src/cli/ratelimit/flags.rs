//! The variables that are also flags of `weir serve`, read as loosely as envoyproxy/ratelimit reads them.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Command, FromArgMatches};

use super::environment;
use crate::cli::{serve::Serve, variables};
use crate::telemetry::LogFormat;

/// Where the two programs' defaults differ.
const DEFAULTS: [(&str, &str); 4] = [
    ("log_level", "warn"),
    ("use_statsd", "true"),
    ("prometheus_addr", ":9090"),
    ("tracing_service_name", "RateLimit"),
];

/// Switches, and the settings that may hold anything while all of them are off.
const DEPENDENT: [(&[&str], &[&str]); 6] = [
    (&["use_prometheus"], &["prometheus_addr"]),
    (&["use_statsd"], &["statsd_protocol"]),
    (&["use_statsd", "use_dog_statsd"], &["statsd_port"]),
    (&["tracing_enabled"], &["tracing_exporter_protocol"]),
    (
        &["limit_response_headers_enabled"],
        &["limit_limit_header", "limit_remaining_header", "limit_reset_header"],
    ),
    (
        &["limit_request_headers_enabled"],
        &[
            "limit_request_limit_header",
            "limit_request_remaining_header",
            "limit_request_reset_header",
        ],
    ),
];

pub(super) fn read() -> Result<Serve> {
    let read_with = |is_on: &dyn Fn(&str) -> bool| {
        let unused = DEPENDENT.iter().filter(|(switches, _)| !switches.iter().any(|it| is_on(it)));
        unused
            .flat_map(|(_, settings)| *settings)
            .fold(command(), |command, flag| command.mut_arg(flag, |arg| arg.env(None)))
            .get_matches_from(["ratelimit"])
    };
    let switches = read_with(&|_| false);
    Ok(Serve::from_arg_matches(&read_with(&|switch| switches.get_flag(switch)))?)
}

fn command() -> Command {
    let with_default =
        |command: Command, (flag, value)| command.mut_arg(flag, |arg| arg.default_value(value));
    let command = DEFAULTS
        .into_iter()
        .fold(Serve::augment_args(Command::new("ratelimit")), with_default)
        .mut_arg("tracing_service_instance_id", |arg| {
            arg.default_value(format!("{:032x}", fastrand::u128(..)))
        })
        .mut_arg("log_format", |arg| arg.value_parser(log_format))
        .mut_arg("near_limit_ratio", |arg| arg.value_parser(nearest_fraction))
        .mut_arg("tracing_sampling_rate", |arg| arg.value_parser(nearest_fraction))
        .mut_arg("stats_flush_interval", |arg| arg.value_parser(interval));
    variables::bind(command)
}

fn log_format(name: &str) -> Result<LogFormat, Infallible> {
    Ok(if name.eq_ignore_ascii_case("json") { LogFormat::Json } else { LogFormat::Text })
}

fn nearest_fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().map(|number: f64| number.clamp(0.0, 1.0)).or(Err("write a number"))
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    environment::duration(text)?.ok_or("it must be longer than 0")
}
