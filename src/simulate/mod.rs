//! Runs the engine on a fake clock.

pub(crate) mod backend;
