use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

/// How often stalls grow older.
pub(super) const TICK: Duration = Duration::from_millis(500);

const STOPPED: u8 = 0;
const ARMED: u8 = 1;
const STARTED: u8 = 2;

/// Times a wait for a peer. One task ticks them all, so a call pays for a store and not for a timer.
#[derive(Default)]
pub(in crate::server) struct Stall(AtomicU8);

impl Stall {
    /// Starts it, unless it is running.
    pub fn start(&self) {
        self.0.fetch_max(STARTED, Relaxed);
    }

    pub fn stop(&self) {
        self.0.store(STOPPED, Relaxed);
    }

    /// Stops it, and lets the next [`trigger`](Self::trigger) start it.
    pub fn arm(&self) {
        self.0.store(ARMED, Relaxed);
    }

    pub(super) fn trigger(&self) {
        if self.0.load(Relaxed) == ARMED {
            self.0.store(STARTED, Relaxed);
        }
    }

    /// Adds a tick, and says whether the wait has lasted for `limit`.
    pub(super) fn tick(&self, limit: Duration) -> bool {
        let older = |state: u8| (state >= STARTED).then(|| state.saturating_add(1));
        let before = self.0.try_update(Relaxed, Relaxed, older);
        before.is_ok_and(|state| TICK * u32::from(state - STARTED) >= limit)
    }
}
