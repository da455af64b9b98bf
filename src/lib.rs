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

mod algorithm;
#[doc(hidden)]
pub mod chart;
#[doc(hidden)]
pub mod cli;
mod client;
mod control;
mod engine;
mod envoy_config;
pub mod policy;
pub mod proto;
mod server;
mod simulate;
mod stats;
mod store;
mod telemetry;
mod text;
mod threads;
mod time;
mod tls;

pub use control::{ControllerStatus, InvalidReport, Load};
pub use engine::{
    BadState, Call, Decision, Descriptor, Engine, Entry, InvalidCall, MAX_DESCRIPTORS, MAX_ENTRIES,
    Metadata, RefusedCalls, RequestedLimit, Settings, Standing, Status,
};
pub use policy::Policy;
pub use store::{MemoryUse, OnStoreFailure};
pub use time::{Clock, ManualClock, Micros, SystemClock, Unit};
