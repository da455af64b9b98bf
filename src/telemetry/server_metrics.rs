//! What the server counts besides decisions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use super::Failures;
use crate::threads::PerThread;
use crate::time::{ClockExt, Period, SystemClock};

/// The upper bounds of the latency buckets, in microseconds. Envoy gives up at 20 ms.
pub(super) const BOUNDS: [u64; 16] = [
    25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 20_000, 50_000, 100_000, 250_000,
    1_000_000, 2_500_000, 10_000_000,
];

pub(crate) struct ServerMetrics {
    pub started: Instant,
    pub grpc_latency: Latency,
    pub http_latency: Latency,
    pub invalid_requests: AtomicU64,
    pub failures: Arc<Failures>,
    pub policy_loads: Attempts,
    pub certificate_loads: Attempts,
    pub state_saves: Attempts,
    pub xds_streams: Attempts,
}

impl ServerMetrics {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            grpc_latency: Latency::default(),
            http_latency: Latency::default(),
            invalid_requests: AtomicU64::default(),
            failures: Arc::default(),
            policy_loads: Attempts::default(),
            certificate_loads: Attempts::default(),
            state_saves: Attempts::default(),
            xds_streams: Attempts::default(),
        }
    }
}

/// A histogram: a count for each bound, one for all above, and the sum.
#[derive(Default)]
pub(crate) struct Latency(PerThread<([AtomicU64; BOUNDS.len() + 1], AtomicU64)>);

impl Latency {
    /// Records `calls` that all took this long, as those of one batch do.
    pub fn record(&self, latency: Duration, calls: u64) {
        let (latency, (buckets, sum)) = (Period::from(latency).as_micros(), self.0.here());
        buckets[BOUNDS.partition_point(|bound| *bound < latency)].fetch_add(calls, Relaxed);
        sum.fetch_add(latency * calls, Relaxed);
    }

    pub(crate) fn buckets(&self) -> [u64; BOUNDS.len() + 1] {
        std::array::from_fn(|index| {
            self.0.iter().map(|(buckets, _)| buckets[index].load(Relaxed)).sum()
        })
    }

    pub(super) fn sum(&self) -> Duration {
        Duration::from_micros(self.0.iter().map(|(_, sum)| sum.load(Relaxed)).sum())
    }
}

/// How something that is done again and again has gone.
#[derive(Default)]
pub(crate) struct Attempts(Mutex<History>);

#[derive(Clone, Default, Serialize)]
pub(crate) struct History {
    pub successes: u64,
    pub failures: u64,
    pub last_success: Option<Timestamp>,
    pub last_attempt: Option<Timestamp>,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
}

impl Attempts {
    pub fn record(&self, error: Option<String>) {
        let history = &mut *self.0.lock();
        history.last_attempt = SystemClock::default().time().to_timestamp();
        if error.is_some() {
            history.failures += 1;
        } else {
            (history.successes, history.last_success) =
                (history.successes + 1, history.last_attempt);
        }
        history.error = error;
    }

    pub fn get(&self) -> History {
        self.0.lock().clone()
    }
}
