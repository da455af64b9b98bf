//! What the server says about itself: logs, metrics and traces.

mod exposition;
mod failures;
mod log;
pub(crate) mod metrics;
mod process;
pub(crate) mod ratelimit;
mod server_metrics;
mod traces;

pub(crate) use failures::{Failures, Reason};
pub(crate) use log::{LogFormat, log_decision, log_failed_connection, start_logging};
pub(crate) use server_metrics::ServerMetrics;
pub(crate) use traces::{Span, TraceConfig, TraceProtocol, Traces};
