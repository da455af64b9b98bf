//! Logs, metrics and traces.

use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use tracing::level_filters::LevelFilter;

use crate::cli::values;
use crate::cli::variables::Switch;
use crate::net::Address;
use crate::telemetry::ratelimit::{Mogrifier, StatsdConfig, StatsdProtocol};
use crate::telemetry::{self, LogFormat, TraceConfig, TraceProtocol};

const HEADING: &str = "Logs, metrics and traces";

/// The variables that Datadog's clients turn into tags.
const DATADOG_TAGS: [(&str, &str); 4] = [
    ("DD_ENTITY_ID", "dd.internal.entity_id"),
    ("DD_ENV", "env"),
    ("DD_SERVICE", "service"),
    ("DD_VERSION", "version"),
];

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(in crate::cli) struct LogFlags {
    /// error, warn, info or debug; debug logs a sample of the calls
    #[arg(long, env = "LOG_LEVEL", default_value = "info", value_parser = log_level)]
    log_level: LevelFilter,
    /// How log lines are written
    #[arg(long, env = "LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: LogFormat,
}

impl LogFlags {
    pub fn start(&self) -> impl Sized + use<> {
        telemetry::start_logging(self.log_level, self.log_format)
    }
}

fn log_level(name: &str) -> Result<LevelFilter, &'static str> {
    match name.to_ascii_lowercase().as_str() {
        "warning" => Ok(LevelFilter::WARN),
        "fatal" | "panic" => Ok(LevelFilter::ERROR),
        other => other.parse().or(Err("write error, warn, info or debug")),
    }
}

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(in crate::cli) struct MetricsFlags {
    /// Also serve envoyproxy/ratelimit's Prometheus metrics, on a listener of their own
    #[arg(long, env = "USE_PROMETHEUS", switch(), default_value = "false")]
    use_prometheus: bool,
    /// That listener; :PORT means every interface
    #[arg(long, env = "PROMETHEUS_ADDR", default_value = "127.0.0.1:9090", value_parser = values::listen_address)]
    prometheus_addr: Address,
    /// Their path
    #[arg(long, env = "PROMETHEUS_PATH", default_value = "/metrics")]
    prometheus_path: String,
    /// The part of a limit from which they count hits as near it
    #[arg(long, env = "NEAR_LIMIT_RATIO", default_value = "0.8", value_parser = values::fraction)]
    pub near_limit_ratio: f64,
    /// Send them to StatsD
    #[arg(long, env = "USE_STATSD", switch(), default_value = "false")]
    use_statsd: bool,
    /// Send them to DogStatsD instead, over UDP
    #[arg(long, env = "USE_DOG_STATSD", switch(), default_value = "false")]
    use_dog_statsd: bool,
    /// The names of rewriting rules, each in `DOG_STATSD_MOGRIFIER_<name>_PATTERN`, _NAME and _TAGS
    #[arg(long, env = "USE_DOG_STATSD_MOGRIFIERS", value_delimiter = ',')]
    use_dog_statsd_mogrifiers: Vec<String>,
    /// StatsD's host
    #[arg(long, env = "STATSD_HOST", default_value = "localhost")]
    statsd_host: String,
    /// Its port
    #[arg(long, env = "STATSD_PORT", default_value = "8125")]
    statsd_port: u16,
    /// How StatsD is reached
    #[arg(long, env = "STATSD_PROTOCOL", default_value = "tcp", ignore_case = true)]
    statsd_protocol: StatsdProtocol,
    /// How often they are sent
    #[arg(long, env = "STATS_FLUSH_INTERVAL", default_value = "10s", value_parser = values::positive_duration)]
    stats_flush_interval: Duration,
    /// Tags to send with them, as KEY:VALUE,KEY:VALUE
    #[arg(long, env = "EXTRA_TAGS", value_parser = values::labels)]
    extra_tags: Option<values::Pairs>,
}

impl MetricsFlags {
    pub fn statsd(&self) -> anyhow::Result<Option<StatsdConfig>> {
        let mogrifiers = self
            .use_dog_statsd
            .then(|| self.use_dog_statsd_mogrifiers.iter().map(|name| mogrifier(name)).collect());
        let (mut protocol, mut tags) =
            (self.statsd_protocol, self.extra_tags.clone().unwrap_or_default());
        if self.use_dog_statsd {
            protocol = StatsdProtocol::Udp;
            let tag = |(name, tag): (_, &str)| Some((tag.into(), values::variable(name)?));
            tags.extend(DATADOG_TAGS.into_iter().filter_map(tag));
        }
        let config = StatsdConfig {
            protocol,
            address: values::host_and_port(&self.statsd_host, self.statsd_port),
            interval: self.stats_flush_interval,
            tags,
            mogrifiers: mogrifiers.transpose()?,
        };
        Ok((self.use_statsd || self.use_dog_statsd).then_some(config))
    }

    pub fn disable(&mut self) {
        (self.use_prometheus, self.use_statsd, self.use_dog_statsd) = (false, false, false);
    }

    pub fn listener(&self) -> Option<(Address, String)> {
        self.use_prometheus.then(|| (self.prometheus_addr.clone(), self.prometheus_path.clone()))
    }
}

fn mogrifier(name: &str) -> anyhow::Result<Mogrifier> {
    let [pattern, name, tags] = ["PATTERN", "NAME", "TAGS"]
        .map(|part| format!("DOG_STATSD_MOGRIFIER_{}_{part}", name.trim().to_uppercase()));
    let required = |variable: &str| {
        values::variable(variable).with_context(|| format!("{variable} is not set"))
    };
    Ok(Mogrifier {
        pattern: required(&pattern)?.parse().with_context(|| format!("{pattern} is not valid"))?,
        name: required(&name)?,
        tags: values::labels(&values::variable(&tags).unwrap_or_default())
            .map_err(|error| anyhow!("{tags} is not valid: {error}"))?,
    })
}

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(in crate::cli) struct TraceFlags {
    /// Send a span for each call by OTLP, to OTEL_EXPORTER_OTLP_ENDPOINT
    #[arg(long, env = "TRACING_ENABLED", switch(), default_value = "false")]
    tracing_enabled: bool,
    /// How spans are sent
    #[arg(long, env = "TRACING_EXPORTER_PROTOCOL", default_value = "http", ignore_case = true)]
    tracing_exporter_protocol: TraceProtocol,
    /// The part of the calls outside any trace that start one
    #[arg(long, env = "TRACING_SAMPLING_RATE", default_value = "1", value_parser = values::fraction)]
    tracing_sampling_rate: f64,
    /// The spans' service.name
    #[arg(long, env = "TRACING_SERVICE_NAME", default_value = "weir")]
    tracing_service_name: String,
    /// Their service.namespace
    #[arg(long, env = "TRACING_SERVICE_NAMESPACE")]
    tracing_service_namespace: Option<String>,
    /// Their service.instance.id
    #[arg(long, env = "TRACING_SERVICE_INSTANCE_ID")]
    tracing_service_instance_id: Option<String>,
}

impl TraceFlags {
    pub fn config(self) -> Option<TraceConfig> {
        let resource = [
            ("service.name", Some(self.tracing_service_name)),
            ("service.namespace", self.tracing_service_namespace),
            ("service.instance.id", self.tracing_service_instance_id),
        ];
        self.tracing_enabled.then(|| TraceConfig {
            protocol: self.tracing_exporter_protocol,
            sampling_rate: self.tracing_sampling_rate,
            resource: resource
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)))
                .collect(),
        })
    }
}
