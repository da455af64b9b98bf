use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::{sync::OwnedSemaphorePermit, task::AbortHandle};
use tokio_util::sync::CancellationToken;

use super::Budget;
use crate::server::listen::{MAX_STREAMS, PEER_TIMEOUT, stall::Stall};
use crate::telemetry::{Failures, Reason};

/// Larger requests leave a quarter of the pool to the others.
const SMALL_REQUEST_BYTES: usize = 16 << 10;
/// About what `h2` keeps for a reply besides its message.
const STREAM_BYTES: usize = 1 << 10;
/// About what the tables of streams, requests and replies keep for a call.
const TABLE_BYTES: usize = 2 << 10;
/// The tables for this many calls are part of what any connection may take.
const FREE_STREAMS: usize = 16;
/// Small replies are counted in lots of this size, so that most of them cost an addition.
const REPLY_LOT_BYTES: usize = 32 << 10;
/// How long an evicted connection may take to finish its calls.
const EVICTION_GRACE: Duration = Duration::from_secs(1);

/// What one connection holds of the budget, and what the server waits for from it.
pub(in crate::server) struct Account {
    /// The connection should take no new calls, and end when the open ones have.
    pub retire: CancellationToken,
    /// The wait for the rest of a request's head.
    pub head: Stall,
    /// The wait for room in the socket.
    pub(in crate::server::listen) write: Stall,
    /// The wait for the next unread reply to be taken.
    replies: Stall,
    eviction: Stall,
    pub(in crate::server::listen) task: OnceLock<AbortHandle>,
    /// It was asked to leave, but may first have the answers that it waits for.
    dismissed: AtomicBool,
    closed: AtomicBool,
    last_used: AtomicU64,
    held: AtomicUsize,
    /// The calls that `held` and `unread` are for.
    calls: AtomicUsize,
    tables: AtomicUsize,
    unread: AtomicUsize,
    uncounted: AtomicUsize,
    budget: Arc<Budget>,
    _slot: OwnedSemaphorePermit,
}

/// The bytes of a request. Dropping it gives them back.
pub(in crate::server) struct Held(Arc<Account>, usize);

/// The bytes of replies that the caller has yet to read. Dropping it gives them back.
pub(in crate::server) struct Unread {
    account: Arc<Account>,
    bytes: usize,
    calls: usize,
}

struct CountedReply {
    reply: Bytes,
    _unread: Unread,
}

impl Account {
    pub(super) fn new(
        budget: Arc<Budget>,
        retire: CancellationToken,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            retire,
            head: Stall::default(),
            write: Stall::default(),
            replies: Stall::default(),
            eviction: Stall::default(),
            task: OnceLock::new(),
            dismissed: false.into(),
            closed: false.into(),
            last_used: budget.accepted.load(Relaxed).into(),
            held: 0.into(),
            calls: 0.into(),
            tables: 0.into(),
            unread: 0.into(),
            uncounted: 0.into(),
            budget,
            _slot: slot,
        }
    }

    pub fn failures(&self) -> &Failures {
        &self.budget.failures
    }

    /// Whether a request fits. A connection may hold no more than it leaves free for the others.
    pub fn has_room(&self, bytes: usize) -> bool {
        let pool = &self.budget.requests;
        let (own, used) = (self.held.load(Relaxed) + bytes, pool.used.load(Relaxed) + bytes);
        let reserve = if bytes > SMALL_REQUEST_BYTES { pool.size / 4 } else { 0 };
        used + own + reserve <= pool.size
    }

    pub fn hold(self: &Arc<Self>, bytes: usize) -> Held {
        self.held.fetch_add(bytes, Relaxed);
        self.calls.fetch_add(1, Relaxed);
        self.budget.requests.used.fetch_add(bytes, Relaxed);
        Held(self.clone(), bytes)
    }

    pub fn try_hold(self: &Arc<Self>, bytes: usize) -> Option<Held> {
        self.has_room(bytes).then(|| self.hold(bytes))
    }

    /// Counts bytes that wait to be read.
    pub fn owe(self: &Arc<Self>, bytes: usize) -> Unread {
        self.owe_for(1, bytes)
    }

    fn owe_for(self: &Arc<Self>, calls: usize, bytes: usize) -> Unread {
        let pool = &self.budget.replies;
        // Looking first lets a single reply of any size through.
        if pool.used.load(Relaxed) > pool.size && !self.is_closed() {
            self.budget.shed_replies();
        }
        pool.used.fetch_add(bytes, Relaxed);
        self.unread.fetch_add(bytes, Relaxed);
        self.replies.start();
        self.calls.fetch_add(calls, Relaxed);
        Unread { account: self.clone(), bytes, calls }
    }

    /// Counts a reply until it has been written.
    pub fn count(self: &Arc<Self>, reply: Bytes) -> Bytes {
        let lot = self.uncounted.swap(0, Relaxed) + STREAM_BYTES;
        let unread = self.owe_for(lot / STREAM_BYTES, lot + reply.len());
        Bytes::from_owner(CountedReply { reply, _unread: unread })
    }

    /// Like [`count`](Self::count), but a small reply is left to be counted with a later one.
    pub fn count_in_lots(self: &Arc<Self>, reply: Bytes) -> Bytes {
        let lot = self.uncounted.load(Relaxed) + STREAM_BYTES + reply.len();
        if lot >= REPLY_LOT_BYTES || reply.len() > STREAM_BYTES {
            return self.count(reply);
        }
        self.uncounted.store(lot, Relaxed);
        reply
    }

    /// Counts `h2`'s tables, which grow to the most calls that were open at once and never shrink.
    /// Only the end of a connection frees them.
    pub fn note_streams(&self, arrived: usize, is_envoy: bool) {
        let open = arrived + self.calls.load(Relaxed);
        let bytes = open.min(MAX_STREAMS).saturating_sub(FREE_STREAMS) * TABLE_BYTES;
        if bytes <= self.tables() {
            return;
        }
        let (pool, growth) = (&self.budget.tables, bytes - self.tables.swap(bytes, Relaxed));
        let used = pool.used.fetch_add(growth, Relaxed) + growth;
        // Envoy would admit the calls that are cut off, and it leaves promptly when it is asked to.
        if used > 2 * pool.size && !is_envoy {
            self.close(Reason::TooManyConnections);
        } else if used > pool.size {
            self.budget.shed_tables();
        }
    }

    pub(super) fn tables(&self) -> usize {
        self.tables.load(Relaxed)
    }

    pub(super) fn unread(&self) -> usize {
        self.unread.load(Relaxed)
    }

    pub(in crate::server::listen) fn note_use(&self) {
        self.last_used.store(self.budget.accepted.load(Relaxed), Relaxed);
    }

    pub(super) fn last_used(&self) -> u64 {
        self.last_used.load(Relaxed)
    }

    pub(super) fn evict(&self) {
        self.failures().record(Reason::TooManyConnections);
        self.retire.cancel();
        self.eviction.start();
    }

    pub(super) fn dismiss(&self) {
        self.dismissed.store(true, Relaxed);
        self.evict();
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.held.load(Relaxed) > 0
    }

    pub(super) fn tick(&self) {
        // A caller who waits for an answer is not idle.
        if self.is_waiting() {
            self.note_use();
            if self.dismissed.load(Relaxed) {
                self.eviction.stop();
                self.eviction.start();
            }
        }
        if self.eviction.tick(EVICTION_GRACE) {
            self.abort();
        } else if self.write.tick(PEER_TIMEOUT) || self.replies.tick(PEER_TIMEOUT) {
            self.close(Reason::UnreadReplies);
        } else if self.head.tick(PEER_TIMEOUT) {
            self.close(Reason::SlowHead);
        }
    }

    pub(super) fn close(&self, reason: Reason) {
        if !self.closed.swap(true, Relaxed) {
            self.failures().record(reason);
        }
        self.abort();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    fn abort(&self) {
        self.closed.store(true, Relaxed);
        self.task.get().inspect(|task| task.abort());
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.budget.tables.used.fetch_sub(self.tables(), Relaxed);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Self(account, bytes) = self;
        account.held.fetch_sub(*bytes, Relaxed);
        account.calls.fetch_sub(1, Relaxed);
        account.budget.requests.used.fetch_sub(*bytes, Relaxed);
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let Self { account, bytes, calls } = self;
        account.calls.fetch_sub(*calls, Relaxed);
        account.budget.replies.used.fetch_sub(*bytes, Relaxed);
        account.replies.stop();
        if account.unread.fetch_sub(*bytes, Relaxed) > *bytes {
            account.replies.start();
        }
    }
}

impl AsRef<[u8]> for CountedReply {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}
