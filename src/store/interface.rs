//! What a limiter asks of any store.

use std::collections::HashMap;
use std::pin::Pin;
use std::time::Duration;

use serde::Serialize;

use super::{Key, MemoryStore, Op, Secret};

pub(crate) trait Store: Send + Sync + 'static {
    /// Judges and charges a call's operations as one step, and fills in their outcomes.
    fn apply<P: Copy + Send + Sync>(
        &self,
        ops: &mut [Op<'_, P>],
        timeout: Option<Duration>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Applies operations whose outcomes nobody waits for, after all that this thread has sent. This is
    /// what undoes an abandoned call.
    fn apply_detached(&self, ops: &mut [Op<'static>]);

    /// Whether [`apply`](Self::apply) is always ready at once.
    fn is_local(&self) -> bool {
        false
    }

    /// The counters that it keeps in this process.
    fn memory(&self) -> Option<&MemoryStore> {
        None
    }

    /// The way to the other replicas, if any share it.
    fn peers(&self) -> Option<&dyn Peers> {
        None
    }

    /// How a shared store is doing.
    fn status(&self) -> Option<StoreStatus> {
        None
    }

    /// Does its own work between calls, for as long as it is polled.
    fn maintain(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// A store across a network, which may never get what it is sent.
#[cfg(feature = "redis")]
pub(crate) trait RemoteStore: Store {
    /// Sends an operation as [`apply_detached`](Store::apply_detached) does.
    fn send(&self, op: Op<'static>) -> Receipt;
}

/// Comes to whether an operation arrived. It is sent whether or not this is polled.
#[cfg(feature = "redis")]
pub(crate) type Receipt = Pin<Box<dyn Future<Output = bool> + Send>>;

/// What replicas tell each other. The store only carries these texts.
pub(crate) trait Peers: Send + Sync {
    /// The table's rows and its `version` among them, unless that is `known`. A table that is gone has none.
    fn read_overrides<'a>(&'a self, known: &'a str) -> Reply<'a, Option<HashMap<String, String>>>;

    /// Returns how many rows changed.
    fn edit_overrides<'a>(
        &'a self,
        edit: TableEdit,
        rows: &'a [(String, String)],
    ) -> Reply<'a, usize>;

    /// Leaves a follower's report or a leader's state for a controller, and settles who leads it.
    fn sync<'a>(
        &'a self,
        controller: Key,
        replica: &'a str,
        report: &'a str,
        leader_state: &'a str,
    ) -> Reply<'a, Synced>;

    /// The secret that all sign their leases with. The first to offer one sets it.
    fn share_secret(&self, offer: Secret) -> Reply<'_, Secret>;

    /// Leaves messages for other replicas, and takes those that were left for this one.
    fn exchange<'a>(
        &'a self,
        replica: u64,
        messages: &'a [(u64, Vec<u8>)],
    ) -> Reply<'a, Vec<Vec<u8>>>;
}

pub(crate) type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, Unavailable>> + Send + 'a>>;

#[derive(Clone, Copy)]
pub(crate) enum TableEdit {
    Put,
    /// Puts the rows only if the table is gone.
    Restore,
    /// Removes the rows that have these values, or any value where an empty one is given.
    Remove,
}

pub(crate) struct Synced {
    pub leads: bool,
    /// Another replica's, if there is one to follow or to inherit.
    pub leader_state: String,
    /// What the followers have left for the leader.
    pub reports: Vec<String>,
}

/// Why an operation has no outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The store is known not to have charged it.
    NotApplied,
    /// It was sent, so it may yet be charged, and must not be sent again.
    Unknown,
    /// Its key holds something that Weir did not write.
    Foreign,
    /// Its slot has moved.
    Elsewhere,
}

#[derive(Serialize)]
pub(crate) struct StoreStatus {
    pub url: String,
    pub error: Option<String>,
    /// Calls that were answered without it.
    pub fallbacks: u64,
}

/// The shared store did not answer.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("Redis is not available: {0}")]
pub struct Unavailable(pub(crate) String);

impl Unavailable {
    pub(crate) fn of(store: &impl Store) -> Self {
        let error = store.status().and_then(|status| status.error);
        Self(error.unwrap_or("it is slow, or a key holds a foreign value".into()))
    }
}

/// Memory is ready at once, and cannot fail.
impl Store for MemoryStore {
    #[inline(always)]
    async fn apply<P: Copy + Send + Sync>(
        &self,
        ops: &mut [Op<'_, P>],
        _: Option<Duration>,
    ) -> Result<(), Failure> {
        self.apply_now(ops);
        Ok(())
    }

    fn apply_detached(&self, ops: &mut [Op<'static>]) {
        self.apply_now(ops);
    }

    fn is_local(&self) -> bool {
        true
    }

    fn memory(&self) -> Option<&MemoryStore> {
        Some(self)
    }
}
