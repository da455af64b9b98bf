//! Callers who wait for a lease, in the order of their arrival.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{Mutex, MutexGuard, Notify};

use crate::store::Key;

/// A line for each counter that somebody waits for.
#[derive(Default)]
pub(super) struct Lines(DashMap<Key, Arc<Line>>);

#[derive(Default)]
struct Line {
    /// Whoever holds this is at the front. It is handed on in the order of asking.
    front: Mutex<()>,
    freed: Notify,
}

/// Membership of a line. Dropping it gives the place up.
pub(super) struct Place<'a> {
    pub key: Key,
    line: Arc<Line>,
    // Dropped after `line`, which is what lets it see that nobody is left.
    _cleanup: Cleanup<'a>,
}

struct Cleanup<'a>(&'a Lines, Key);

impl Lines {
    pub fn has_waiters(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub fn join(&self, key: Key) -> Place<'_> {
        Place { key, line: self.0.entry(key).or_default().clone(), _cleanup: Cleanup(self, key) }
    }

    /// Tells the front of a line that a lease was released.
    pub fn wake(&self, key: Key) {
        if let Some(line) = self.0.get(&key) {
            line.freed.notify_one();
        }
    }
}

impl Place<'_> {
    pub async fn reach_front(&self) -> MutexGuard<'_, ()> {
        self.line.front.lock().await
    }

    pub async fn lease_freed(&self) {
        self.line.freed.notified().await;
    }
}

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        self.0.0.remove_if(&self.1, |_, line| Arc::strong_count(line) == 1);
    }
}
