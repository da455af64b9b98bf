//! What the server says about itself: logs, metrics and traces.

mod exposition;
mod failures;
mod log;
mod meters;
pub(crate) mod metrics;
mod process;
pub(crate) mod ratelimit;
mod traces;

pub(crate) use failures::{Failures, Reason};
pub(crate) use log::{LogFormat, log_decision, log_failed_connection, start_logging};
pub(crate) use meters::ServerMetrics;
pub(crate) use traces::{Span, TraceConfig, TraceProtocol, Traces};
