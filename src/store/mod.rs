//! Where counters live. A store knows two kinds of state, the ledger and the meter, and applies a
//! call's operations to them as one step. It knows no algorithm.

#[cfg(feature = "redis")]
mod either;
#[cfg(feature = "redis")]
mod fallback;
mod interface;
mod key;
mod memory;
mod op;
#[cfg(feature = "redis")]
mod outbox;
mod owner;
#[cfg(feature = "redis")]
pub(crate) mod redis;
mod shape;

#[cfg(feature = "redis")]
pub(crate) use either::Either;
#[cfg(feature = "redis")]
pub(crate) use fallback::Fallback;
pub use interface::Unavailable;
pub(crate) use interface::{Failure, Peers, Reply, Store, StoreStatus, Synced, TableEdit};
#[cfg(feature = "redis")]
pub(crate) use interface::{Receipt, RemoteStore};
pub(crate) use key::{Identity, Key, Secret, random_bytes};
pub use memory::MemoryUse;
#[cfg(all(test, feature = "server"))]
pub(crate) use memory::NaiveStore;
pub(crate) use memory::{MemoryStore, SHARDS, SavedCounter};
pub use op::OnStoreFailure;
pub(crate) use op::{Action, Op, Outcome, Vote, WhenRefused, refused};
pub(crate) use owner::Owner;
pub(crate) use shape::{Expiry, LeaseShape, LedgerShape, MeterShape, Shape};

/// Counts stop here: far above the largest limit, and still exact as a 64-bit float.
pub(crate) const MAX_COUNT: u64 = (1 << 53) - 1;

/// Any of the stores that this build has.
#[cfg(feature = "redis")]
pub(crate) type AnyStore = Either<MemoryStore, Fallback<redis::RedisStore>>;
#[cfg(not(feature = "redis"))]
pub(crate) type AnyStore = MemoryStore;

#[cfg(feature = "redis")]
impl AnyStore {
    /// With Redis, which need not be up yet, `memory` is the copy to fall back on.
    pub async fn open(
        memory: MemoryStore,
        redis: Option<redis::RedisConfig>,
        workers: &[tokio::runtime::Handle],
    ) -> anyhow::Result<Self> {
        let Some(config) = redis else { return Ok(Self::Left(memory)) };
        config.check_tls().await?;
        let shared = redis::RedisStore::new(config, workers, memory.clock(), false);
        shared.connect().await;
        Ok(Self::Right(Fallback::new(shared, memory)))
    }
}
