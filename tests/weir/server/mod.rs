//! The binary, over real sockets.

mod bad_requests;
mod cases;
mod feedback;
mod forwarded;
mod grpc;
mod json;
mod startup;
mod wire;

/// Three a day, in a window that no midnight can cut short.
const THREE: &str = "algorithm: sliding_log, limit: 3, unit: day";
