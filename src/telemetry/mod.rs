//! What the server says about itself.

mod log;

pub(crate) use log::{LogFormat, log_decision, start_logging};
