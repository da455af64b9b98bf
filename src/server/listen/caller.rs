//! Caps the replies that are held for a caller. Envoy admits every request, unchecked, while 1,024
//! of its calls are pending, and it counts those of all its connections together.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock, Weak};

use http::{HeaderMap, header::USER_AGENT};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Account;

const HELD_PER_CONNECTION: usize = 256;
const HELD_PER_HOST: usize = 768;

/// The other end of one connection.
pub(in crate::server) struct Caller {
    pub account: Arc<Account>,
    is_envoy: OnceLock<bool>,
    on_connection: Arc<Semaphore>,
    on_host: Arc<Semaphore>,
}

/// Room for one held reply. Dropping it makes room again.
pub(in crate::server) struct HoldPermit {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Caller {
    /// Learns from the first gRPC call who is calling. Every gRPC library names itself. Envoy's own
    /// client does not, and its other one is the C++ library.
    pub fn identify(&self, headers: &HeaderMap) {
        self.is_envoy.get_or_init(|| {
            let agent = headers.get(USER_AGENT).map(|it| String::from_utf8_lossy(it.as_bytes()));
            headers.contains_key("x-envoy-internal")
                || agent.is_none_or(|agent| agent.contains("grpc-c++"))
        });
    }

    /// Whether an error would make the caller admit the request.
    pub fn is_envoy(&self) -> bool {
        self.is_envoy.get() == Some(&true)
    }

    pub fn hold_permit(&self) -> Option<HoldPermit> {
        let take = |permits: &Arc<Semaphore>| permits.clone().try_acquire_owned().ok();
        Some(HoldPermit { _permits: [take(&self.on_connection)?, take(&self.on_host)?] })
    }
}

/// The hosts that have connections. All peers of a Unix socket count as one.
#[derive(Default)]
pub(super) struct Hosts(HashMap<Option<IpAddr>, Weak<Semaphore>>);

impl Hosts {
    pub fn caller(&mut self, host: Option<IpAddr>, account: Arc<Account>) -> Caller {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, permits| permits.strong_count() > 0);
        }
        let known = self.0.entry(host).or_default();
        let on_host = known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(HELD_PER_HOST)));
        *known = Arc::downgrade(&on_host);
        let on_connection = Arc::new(Semaphore::new(HELD_PER_CONNECTION));
        Caller { account, is_envoy: OnceLock::new(), on_connection, on_host }
    }
}
