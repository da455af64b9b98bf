//! Bounds the memory that all connections take together, and closes those that stall. Each connection
//! has an account that draws on the budget, and the budget picks the accounts to close.

mod account;

pub(in crate::server) use account::{Account, Held};

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::stall::TICK;
use crate::server::MAX_REQUEST_BYTES;
use crate::telemetry::{Failures, Reason};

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
