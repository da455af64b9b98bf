use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use super::{Micros, Period, UnixTime};

/// A source of time that never runs backwards.
pub trait Clock: Send + Sync + 'static {
    /// The time since the Unix epoch.
    fn now(&self) -> Micros;
}

/// How the crate reads a [`Clock`], whose own method returns a bare number.
pub(crate) trait ClockExt: Clock {
    #[inline]
    fn time(&self) -> UnixTime {
        UnixTime::from_micros(self.now())
    }
}

impl<C: Clock + ?Sized> ClockExt for C {}

/// Real time. It reads the wall clock once and then follows the monotonic clock, so a step of the
/// wall clock grants no burst and locks no one out.
#[derive(Debug)]
pub struct SystemClock {
    started: Instant,
    started_at: UnixTime,
}

impl Default for SystemClock {
    #[expect(clippy::disallowed_methods, reason = "the one reading of the wall clock")]
    fn default() -> Self {
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
        let started_at = UnixTime::EPOCH + since_epoch.unwrap_or_default().into();
        Self { started: Instant::now(), started_at }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Micros {
        (self.started_at + self.started.elapsed().into()).as_micros()
    }
}

/// Time that moves only when told to, for tests and simulations. Clones share one time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands this long after the Unix epoch.
    pub fn at(since_epoch: Duration) -> Self {
        Self(Arc::new(AtomicU64::new(Period::from(since_epoch).as_micros())))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(Period::from(by).as_micros(), Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Micros {
        self.0.load(Ordering::Relaxed)
    }
}
