//! Where counters live. A store knows two kinds of state, the ledger and the meter, and applies a
//! call's operations to them as one step. It knows no algorithm.

mod fallback;
mod key;
mod memory;
mod op;
mod owner;
pub(crate) mod redis;
mod shape;

pub use fallback::OnStoreFailure;
pub(crate) use fallback::SharedStore;
pub(crate) use key::{Identity, Key, Secret, random_bytes};
pub use memory::MemoryUse;
pub(crate) use memory::{MemoryStore, SHARDS, SavedCounter};
pub(crate) use op::{Action, Op, Outcome, Vote, WhenRefused, refused};
pub(crate) use owner::Owner;
pub(crate) use shape::{Expiry, LeaseShape, LedgerShape, MeterShape, Shape};

/// Counts stop here: far above the largest limit, and still exact as a 64-bit float.
pub(crate) const MAX_COUNT: u64 = (1 << 53) - 1;
