//! What one connection holds of the budget, and what the server waits for from it.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::{sync::OwnedSemaphorePermit, task::AbortHandle};
use tokio_util::sync::CancellationToken;

use super::{Budget, PEER_TIMEOUT, stall::Stall};
use crate::telemetry::metrics::{Failures, Reason};

/// Larger requests leave a quarter of the pool to the others.
const SMALL_REQUEST_BYTES: usize = 16 << 10;
/// About what `h2` keeps for a reply besides its message.
const STREAM_BYTES: usize = 1 << 10;
/// Small replies are counted in lots of this size, so that most of them cost an addition.
const REPLY_LOT_BYTES: usize = 32 << 10;
/// How long an evicted connection may take to finish its calls.
const EVICTION_GRACE: Duration = Duration::from_secs(1);

pub(in crate::server) struct Account {
    /// The connection should take no new calls, and end when the open ones have.
    pub retire: CancellationToken,
    /// The wait for the rest of a request's head.
    pub head: Stall,
    /// The wait for room in the socket.
    pub(super) write: Stall,
    /// The wait for the next unread reply to be taken.
    replies: Stall,
    eviction: Stall,
    pub(super) task: OnceLock<AbortHandle>,
    closed: AtomicBool,
    last_used: AtomicU64,
    held: AtomicUsize,
    unread: AtomicUsize,
    uncounted: AtomicUsize,
    budget: Arc<Budget>,
    _slot: OwnedSemaphorePermit,
}

/// The bytes of a request. Dropping it gives them back.
pub(in crate::server) struct Held(Arc<Account>, usize);

/// The bytes of replies that the caller has yet to read. Dropping it gives them back.
pub(in crate::server) struct Unread(Arc<Account>, usize);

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
            closed: false.into(),
            last_used: budget.accepted.load(Relaxed).into(),
            held: 0.into(),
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
        self.budget.requests.used.fetch_add(bytes, Relaxed);
        Held(self.clone(), bytes)
    }

    pub fn try_hold(self: &Arc<Self>, bytes: usize) -> Option<Held> {
        self.has_room(bytes).then(|| self.hold(bytes))
    }

    /// Counts bytes that wait to be read.
    pub fn owe(self: &Arc<Self>, bytes: usize) -> Unread {
        let pool = &self.budget.replies;
        // Looking first lets a single reply of any size through.
        if pool.used.load(Relaxed) > pool.size && !self.is_closed() {
            self.budget.shed_replies();
        }
        pool.used.fetch_add(bytes, Relaxed);
        self.unread.fetch_add(bytes, Relaxed);
        self.replies.start();
        Unread(self.clone(), bytes)
    }

    /// Counts a reply until it has been written.
    pub fn count(self: &Arc<Self>, reply: Bytes) -> Bytes {
        let bytes = self.uncounted.swap(0, Relaxed) + STREAM_BYTES + reply.len();
        Bytes::from_owner(CountedReply { reply, _unread: self.owe(bytes) })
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

    pub(super) fn unread(&self) -> usize {
        self.unread.load(Relaxed)
    }

    pub(super) fn note_use(&self) {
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

    pub(super) fn tick(&self) {
        // A caller who waits for an answer is not idle.
        if self.held.load(Relaxed) > 0 {
            self.note_use();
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
        if !self.is_closed() {
            self.failures().record(reason);
        }
        self.abort();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    fn abort(&self) {
        self.closed.store(true, Relaxed);
        self.task.get().inspect(|task| task.abort());
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Self(account, bytes) = self;
        account.held.fetch_sub(*bytes, Relaxed);
        account.budget.requests.used.fetch_sub(*bytes, Relaxed);
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let Self(account, bytes) = self;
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
