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
mod call;
#[doc(hidden)]
pub mod cli;
mod control;
mod engine;
mod net;
pub mod policy;
pub mod proto;
mod server;
mod stats;
mod store;
mod telemetry;
mod text;
mod threads;
mod time;
mod tools;

pub use call::{
    Call, Descriptor, Entry, InvalidCall, MAX_DESCRIPTORS, MAX_ENTRIES, RequestedLimit,
};
pub use control::{ControllerStatus, InvalidReport, Load};
pub use engine::{BadState, Decision, Engine, RefusedCalls, Settings, Standing, Status};
pub use policy::{Metadata, Policy};
pub use store::{MemoryUse, OnStoreFailure};
pub use time::{Clock, ManualClock, Micros, SystemClock, Unit};
#[doc(hidden)]
pub use tools::chart;
