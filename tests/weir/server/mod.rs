//! The binary, over real sockets.

mod bad_requests;
mod cancelled;
mod cases;
mod feedback;
mod forwarded;
mod grpc;
mod headers;
mod http2;
mod json;
mod memory;
mod startup;
mod wire;

use std::time::Duration;

use crate::support::{eventually, weir::Weir};

/// Well over the 10 s that the server waits for a peer.
const PATIENCE: Duration = Duration::from_secs(40);

/// Waits until `calls` or `connections` have failed for this reason, and returns how many.
async fn failed(weir: &Weir, what: &str, reason: &str) -> u64 {
    let series = format!("weir_failed_{what}_total{{reason=\"{reason}\"}} ");
    let mut count = 0;
    eventually(&series, async || {
        let metrics = weir.metrics().await;
        let sample = metrics.lines().find_map(|line| line.strip_prefix(&series));
        count = sample.expect(&series).parse().unwrap();
        count > 0
    })
    .await;
    count
}

/// Three a day, in a window that no midnight can cut short.
const THREE: &str = "algorithm: sliding_log, limit: 3, unit: day";
