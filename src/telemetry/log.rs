use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use tracing::{Level, level_filters::LevelFilter};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::text::{Escaped, clip};
use crate::{Call, Decision};

/// Common manifests run at the debug level, so a busy thread logs only a sample of its calls.
const DECISIONS_PER_SECOND: u32 = 20;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Logs to standard error until the guard is dropped. Libraries are heard only when they warn. A
/// reader that stalls loses lines, and holds up no call.
pub(crate) fn start_logging(level: LevelFilter, format: LogFormat) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(2_048).finish(std::io::stderr());
    let targets =
        Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("weir", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // A program that embeds the server may have set up its own logging.
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
    guard
}

pub(crate) fn log_decision(call: &Call, decision: &Decision) {
    if tracing::enabled!(Level::DEBUG) && sampled() {
        let (domain, descriptors) = (Escaped(clip(call.domain)), Descriptors(call));
        tracing::debug!(%domain, %descriptors, admitted = decision.admitted, "decided");
    }
}

pub(crate) fn log_failed_connection(error: &anyhow::Error) {
    if tracing::enabled!(Level::DEBUG) && sampled() {
        tracing::debug!("a connection failed: {error:#}");
    }
}

fn sampled() -> bool {
    thread_local!(static SECOND: Cell<(Instant, u32)> = Cell::new((Instant::now(), 0)));
    let (mut started, mut logged) = SECOND.get();
    if started.elapsed() >= Duration::from_secs(1) {
        (started, logged) = (Instant::now(), 0);
    }
    SECOND.set((started, logged.saturating_add(1)));
    logged < DECISIONS_PER_SECOND
}

/// The keys of a call's first descriptors. Values stay out of logs: they are often API keys.
struct Descriptors<'a, 'b>(&'a Call<'b>);

impl fmt::Display for Descriptors<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for descriptor in self.0.descriptors.iter().take(8) {
            let keys: Vec<_> =
                descriptor.entries.iter().map(|it| Escaped(clip(it.key)).to_string()).collect();
            write!(f, "[{}]", keys.join(","))?;
        }
        Ok(())
    }
}
