//! Addresses, streams and TLS, for listening and for calling alike.

mod address;
#[cfg(feature = "server")]
mod target;
pub(crate) mod tls;

pub(crate) use address::Address;
#[cfg(feature = "server")]
pub(crate) use target::Target;

use tokio::io::{AsyncRead, AsyncWrite};

/// A byte stream of any kind.
pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
