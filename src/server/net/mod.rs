//! Sockets, and the threads that serve them.

mod address;
mod arriving;
mod caller;
mod listener;
mod tls;
mod workers;

pub(crate) use address::Address;
pub(super) use arriving::{ARRIVAL_TIMEOUT, Arriving};
pub(super) use caller::Caller;
pub(super) use listener::Listener;
pub(super) use tls::Tls;
pub(super) use workers::Workers;

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

/// A byte stream of any kind.
pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// An accepted connection, on its worker's thread.
pub(super) struct Connection {
    pub io: Box<dyn Io>,
    pub caller: Arc<Caller>,
}
