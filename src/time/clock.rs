use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use super::{Micros, micros};

/// A source of time that never runs backwards.
pub trait Clock: Send + Sync + 'static {
    /// The time since the Unix epoch.
    fn now(&self) -> Micros;
}

/// Real time. It reads the wall clock once and then follows the monotonic clock, so a step of the
/// wall clock grants no burst and locks no one out.
#[derive(Debug)]
pub struct SystemClock {
    started: Instant,
    started_at: Micros,
}

impl Default for SystemClock {
    #[expect(clippy::disallowed_methods, reason = "the one reading of the wall clock")]
    fn default() -> Self {
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
        Self { started: Instant::now(), started_at: micros(since_epoch.unwrap_or_default()) }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Micros {
        self.started_at + micros(self.started.elapsed())
    }
}

/// Time that moves only when told to, for tests and simulations. Clones share one time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands this long after the Unix epoch.
    pub fn at(since_epoch: Duration) -> Self {
        Self(Arc::new(AtomicU64::new(micros(since_epoch))))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(micros(by), Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Micros {
        self.0.load(Ordering::Relaxed)
    }
}
