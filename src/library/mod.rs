//! What programs embed: the synchronous [`Engine`], the asynchronous `RateLimiter`, and a Tower layer.

mod engine;
#[cfg(feature = "tower")]
pub mod layer;
#[cfg(feature = "tokio")]
mod rate_limiter;

pub use engine::Engine;
#[cfg(feature = "tokio")]
pub use rate_limiter::{Admission, RateLimiter, RateLimiterBuilder, StartError};
