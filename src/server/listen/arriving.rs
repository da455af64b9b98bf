//! Bounds what slow senders can make the server hold.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// How long a handshake or a request may take to arrive.
pub(in crate::server) const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(10);

/// The most bytes of unfinished requests, over all connections.
const MAX_BYTES: usize = 64 << 20;
/// Small requests may go this far beyond, so that large ones cannot shut them out.
const RESERVE_BYTES: usize = 16 << 20;
const SMALL_BYTES: usize = 4 << 10;

static ALL: AtomicUsize = AtomicUsize::new(0);

/// The bytes of one unfinished request. Dropping it gives them back.
#[derive(Default)]
pub(in crate::server) struct Arriving(usize);

impl Arriving {
    /// Counts more bytes, and says whether there is room for them.
    pub fn grow(&mut self, bytes: usize) -> Result<(), &'static str> {
        self.0 += bytes;
        let room = MAX_BYTES + if self.0 <= SMALL_BYTES { RESERVE_BYTES } else { 0 };
        if ALL.fetch_add(bytes, Relaxed) + bytes > room {
            Err("too many large requests are arriving at once")
        } else {
            Ok(())
        }
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        if self.0 > 0 {
            ALL.fetch_sub(self.0, Relaxed);
        }
    }
}
