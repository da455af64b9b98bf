//! Calls a `ShouldRateLimit` server.

mod connection;
pub(crate) mod load;

pub(crate) use connection::Connection;
