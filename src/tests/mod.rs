//! Tests that choose a limiter's store and its clock, which the public API does not allow.
#![allow(clippy::unwrap_used, reason = "a failed step should fail its test")]

mod differential;
mod engine;
mod formats;
mod simulation;
mod support;
