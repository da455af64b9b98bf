//! Bounds the memory that all connections take together, and closes those that stall. Each connection
//! has an account that draws on the budget, and the budget picks the accounts to close.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::stall::{Stall, TICK};
use super::{MAX_STREAMS, PEER_TIMEOUT};
use crate::server::MAX_REQUEST_BYTES;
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

pub(in crate::server) struct Budget {
    /// Requests that are arriving, or that wait for their answers.
    requests: Pool,
    /// Replies that callers have not read.
    replies: Pool,
    /// What connections keep from the most calls that they had open at once.
    tables: Pool,
    /// How many connections there have been, which orders their uses without a clock.
    accepted: AtomicU64,
    failures: Arc<Failures>,
    slots: Arc<Semaphore>,
    /// The slots for connections that have been asked to leave.
    spare_slots: usize,
    accounts: Mutex<Vec<Weak<Account>>>,
}

struct Pool {
    size: usize,
    used: AtomicUsize,
}

impl Budget {
    /// Each pool is an eighth of `max_memory`, or more if one largest call needs it.
    pub fn start(max_memory: usize, slots: usize, failures: Arc<Failures>) -> Arc<Self> {
        // They are alike, so that the replies to all waiting requests fit.
        let pool = || Pool { size: (max_memory / 8).max(3 * MAX_REQUEST_BYTES), used: 0.into() };
        let budget = Arc::new(Self {
            requests: pool(),
            replies: pool(),
            tables: pool(),
            accepted: 0.into(),
            failures,
            slots: Arc::new(Semaphore::new(slots)),
            spare_slots: slots / 16,
            accounts: Mutex::default(),
        });
        let weak = Arc::downgrade(&budget);
        tokio::spawn(async move {
            while let Some(budget) = weak.upgrade() {
                budget.accounts().iter().for_each(|account| account.tick());
                tokio::time::sleep(TICK).await;
            }
        });
        budget
    }

    /// Makes room for a new connection at the cost of the one that has been idle for longest. Refusing
    /// the new one would let idle connections shut Envoy out.
    pub(super) async fn open(self: &Arc<Self>, retire: CancellationToken) -> Option<Arc<Account>> {
        if self.slots.available_permits() <= self.spare_slots {
            let staying = self.accounts().into_iter().filter(|it| !it.retire.is_cancelled());
            staying.min_by_key(|it| it.last_used()).inspect(|it| it.evict());
        }
        let slot = self.slots.clone().acquire_owned().await.ok()?;
        self.accepted.fetch_add(1, Relaxed);
        let account = Arc::new(Account::new(self.clone(), retire, slot));
        self.accounts.lock().push(Arc::downgrade(&account));
        Some(account)
    }

    /// Closes the connection with the most unread replies, unless those that are closing make room.
    fn shed_replies(&self) {
        let mut open = self.accounts();
        open.retain(|account| !account.is_closed());
        if open.iter().map(|account| account.unread()).sum::<usize>() > self.replies.size {
            let worst = open.iter().max_by_key(|account| account.unread());
            worst.inspect(|account| account.close(Reason::UnreadReplies));
        }
    }

    /// Asks connections to leave until the tables of the others fit: idle ones first, and then by size.
    fn shed_tables(&self) {
        let mut staying = self.accounts();
        staying.retain(|it| it.tables() > 0 && !it.retire.is_cancelled() && !it.is_closed());
        let mut used: usize = staying.iter().map(|account| account.tables()).sum();
        staying.sort_by_cached_key(|account| (!account.is_waiting(), account.tables()));
        while let Some(account) = staying.pop_if(|_| used > self.tables.size) {
            used = used.saturating_sub(account.tables());
            account.dismiss();
        }
    }

    fn accounts(&self) -> Vec<Arc<Account>> {
        let mut accounts = self.accounts.lock();
        accounts.retain(|account| account.strong_count() > 0);
        accounts.iter().filter_map(Weak::upgrade).collect()
    }
}

/// What one connection holds of the budget, and what the server waits for from it.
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
    fn new(budget: Arc<Budget>, retire: CancellationToken, slot: OwnedSemaphorePermit) -> Self {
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

    fn tables(&self) -> usize {
        self.tables.load(Relaxed)
    }

    fn unread(&self) -> usize {
        self.unread.load(Relaxed)
    }

    pub(super) fn note_use(&self) {
        self.last_used.store(self.budget.accepted.load(Relaxed), Relaxed);
    }

    fn last_used(&self) -> u64 {
        self.last_used.load(Relaxed)
    }

    fn evict(&self) {
        self.failures().record(Reason::TooManyConnections);
        self.retire.cancel();
        self.eviction.start();
    }

    fn dismiss(&self) {
        self.dismissed.store(true, Relaxed);
        self.evict();
    }

    fn is_waiting(&self) -> bool {
        self.held.load(Relaxed) > 0
    }

    fn tick(&self) {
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

    fn close(&self, reason: Reason) {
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
