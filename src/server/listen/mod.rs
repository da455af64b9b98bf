//! Sockets, and the threads that serve them.

mod arriving;
mod caller;
mod listener;
mod tls;
mod workers;

pub(super) use arriving::{ARRIVAL_TIMEOUT, Arriving};
pub(super) use caller::Caller;
pub(super) use listener::Listener;
pub(super) use tls::Tls;
pub(super) use workers::Workers;

use std::sync::Arc;

use crate::net::Io;

/// An accepted connection, on its worker's thread.
pub(super) struct Connection {
    pub io: Box<dyn Io>,
    pub caller: Arc<Caller>,
}
