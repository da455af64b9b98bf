//! What the commands other than `serve` do. They match and count only through the engine.

pub mod chart;
pub(crate) mod client;
pub(crate) mod envoy_config;
pub(crate) mod simulate;
