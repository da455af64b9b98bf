//! Takes back the leases that a caller never received.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::server::service::Service;

/// As many calls as Envoy has pending at most.
const MOST_KEPT: usize = 1_024;
/// A reset follows the reply that it crossed by about a round trip.
const KEPT_FOR: Duration = Duration::from_secs(2);

/// The leases that a connection was sent lately. A caller resets a call only before it has the reply,
/// so it will never release the lease of such a call.
pub(super) struct Grants {
    service: Arc<Service>,
    recent: Mutex<VecDeque<Grant>>,
}

struct Grant {
    stream: u32,
    sent: Instant,
    /// That of one limit fits inline. Freeing a string a thousand calls later would miss the cache.
    lease: SmallVec<u8, 80>,
}

impl Grants {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, recent: Mutex::default() }
    }

    pub fn note_sent(&self, stream: u32, lease: &str, sent: Instant) {
        let mut recent = self.recent.lock();
        while recent.len() >= MOST_KEPT
            || recent.front().is_some_and(|oldest| sent.duration_since(oldest.sent) > KEPT_FOR)
        {
            recent.pop_front();
        }
        recent.push_back(Grant { stream, sent, lease: lease.as_bytes().into() });
    }

    pub fn note_reset(&self, stream: u32) {
        let grant = {
            let mut recent = self.recent.lock();
            let place = recent.iter().rposition(|grant| grant.stream == stream);
            place.and_then(|place| recent.remove(place))
        };
        if let Some(Grant { lease, .. }) = grant {
            self.take_back(&lease);
        }
    }

    pub fn take_back(&self, lease: &[u8]) {
        self.service.limiter.release_detached(lease, None);
    }
}
