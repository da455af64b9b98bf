//! Weir's tests, in one program so that it is linked once.
#![allow(clippy::unwrap_used, reason = "a failed step should fail its test")]

mod envoy;
mod layers;
mod library;
mod operations;
mod policy;
mod ratelimit;
mod redis;
mod server;
mod support;
mod tools;
