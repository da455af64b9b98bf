//! Sockets, the memory that they may take, and the threads that serve them.

mod budget;
mod caller;
mod listener;
mod socket;
mod stall;
mod tls;
mod workers;

pub(super) use budget::{Account, Budget, Held};
pub(super) use caller::Caller;
pub(super) use listener::Listener;
pub(crate) use listener::Ports;
pub(super) use socket::Socket;
pub(super) use tls::Tls;
pub(super) use workers::Workers;

use std::sync::Arc;
use std::time::Duration;

/// How long a peer may take to send a handshake, a head or a body, or to read a reply.
pub(super) const PEER_TIMEOUT: Duration = Duration::from_secs(10);

/// The calls that one connection may have open, which is above the 1,024 that Envoy has at most.
pub(super) const MAX_STREAMS: usize = 2_048;

/// An accepted connection, on its worker's thread.
pub(super) struct Connection {
    pub io: Socket,
    pub caller: Arc<Caller>,
}
