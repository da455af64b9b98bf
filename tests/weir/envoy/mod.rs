//! The examples, through real Envoy.

mod feedback;
mod limits;
