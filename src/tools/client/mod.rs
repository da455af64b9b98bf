//! Calls a `ShouldRateLimit` server.

pub(crate) mod admin;
mod connection;
pub(crate) mod load;

pub(crate) use connection::Connection;
