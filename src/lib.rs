//! Weir decides whether a request may pass. This crate is the `weir` server, and its engine as a
//! library.
//!
//! ```
//! use weir::{Call, Descriptor, Engine, Policy};
//!
//! let engine = Engine::new(Policy::parse(
//!     "
//! domain: shop
//! descriptors:
//!   - key: user
//!     rate_limit: {algorithm: token_bucket, limit: 2, window: 1h}
//! ",
//! )?);
//!
//! let call = Call::new("shop").descriptor(Descriptor::new("user", "ann"));
//! assert!(engine.decide(&call)?.admitted);
//! assert!(engine.decide(&call)?.admitted);
//!
//! let refusal = engine.decide(&call)?;
//! assert!(!refusal.admitted);
//! println!("try again in {:?}", refusal.retry_after);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To test without sleeping, give [`Engine::with`] a [`ManualClock`].
//!
//! # Features
//!
//! With `default-features = false`, the crate is [`Engine`] alone, with no async runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio` | `RateLimiter`, which waits, owns its leases and needs no upkeep, and `Engine::admit` |
//! | `redis` | Counters on Redis for `RateLimiter`; implies `tokio` |
//! | `tower` | `layer`, for axum and tonic; implies `tokio` |
//! | `server` (the default) | The `weir` command and the protocol's messages; implies the others |

// Much of the core is there for the server, and the full build finds what is truly unused.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod algorithm;
mod call;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
mod control;
mod engine;
mod library;
mod limiter;
#[cfg(feature = "redis")]
mod net;
pub mod policy;
#[cfg(feature = "server")]
pub mod proto;
#[cfg(feature = "server")]
mod server;
mod stats;
mod store;
#[cfg(feature = "server")]
mod telemetry;
#[cfg(all(test, feature = "server"))]
mod tests;
mod text;
mod threads;
mod time;
#[cfg(feature = "server")]
mod tools;

/// The manual's examples are doc tests.
#[cfg(all(doctest, feature = "server"))]
#[doc = include_str!("../docs/library.md")]
struct Manual;

pub use call::{
    Call, Descriptor, Entry, InvalidCall, MAX_DESCRIPTORS, MAX_ENTRIES, RequestedLimit,
};
pub use control::{ControllerStatus, InFlightStatus, InvalidReport, Load, Outcome, UnknownOutcome};
pub use engine::admin::{DescriptorUsage, LimitUsage, Usage};
pub use engine::{BadOverride, Override, OverrideTarget, TextEntry};
pub use engine::{Decision, RefusedCalls, Settings, Standing, Status};
pub use library::Engine;
#[cfg(feature = "tower")]
pub use library::layer;
#[cfg(feature = "tokio")]
pub use library::{Admission, RateLimiter, RateLimiterBuilder, StartError};
pub use limiter::{AdminError, BadState};
pub use policy::{Metadata, Policy};
pub use store::{MemoryUse, OnStoreFailure, Unavailable};
pub use time::{Clock, ManualClock, Micros, SystemClock, Unit};
#[cfg(feature = "server")]
#[doc(hidden)]
pub use tools::chart;
