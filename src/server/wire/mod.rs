//! Converts between the protocol's messages and the engine's types, for gRPC and JSON alike.

mod entry;
#[cfg(fuzzing)]
mod fuzzing;
mod headers;
mod json;
mod metadata;
mod options;
mod reply;
mod request;

pub(crate) use headers::HeaderNames;
pub(crate) use options::ReplyOptions;
pub(super) use reply::Reply;
pub(super) use request::{BadRequest, Request};
