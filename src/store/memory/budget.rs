use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::store::Owner;

const PAGE: usize = 256;

/// The memory that counters may take, and who has it.
///
/// At 13/16 of the limit memory is scarce, and what each owner then holds becomes its baseline. From
/// 15/16 on, those that are furthest above their baselines must give some back. So a flood costs only
/// its own limit, however large the others are.
pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// By owner, in pages that are made on first use.
    accounts: Box<[OnceLock<Box<[Account; PAGE]>>]>,
    pub evictions: AtomicU64,
    pub merges: AtomicU64,
}

#[derive(Default)]
struct Account {
    held: AtomicIsize,
    baseline: AtomicIsize,
    /// It has lost counters since memory became scarce.
    overflowed: AtomicBool,
}

/// The owners that must give memory back.
pub(super) struct Debtors(Vec<bool>);

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            used: 0.into(),
            accounts: (0..=u16::MAX).step_by(PAGE).map(|_| OnceLock::new()).collect(),
            evictions: 0.into(),
            merges: 0.into(),
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn is_short(&self) -> bool {
        self.used() > self.limit / 16 * 15
    }

    pub fn is_exceeded(&self) -> bool {
        self.used() > self.limit
    }

    /// Notes that an allocation has changed its size.
    pub fn resize(&self, from: usize, to: usize) {
        let before = self.used.fetch_add(to.wrapping_sub(from), Relaxed);
        if (before..before.wrapping_add(to).wrapping_sub(from)).contains(&self.scarce()) {
            for (_, account) in self.all() {
                account.baseline.store(account.held.load(Relaxed), Relaxed);
                account.overflowed.store(false, Relaxed);
            }
        }
    }

    /// Notes that an owner's counters take more or less.
    pub fn hold(&self, owner: Owner, from: usize, to: usize) {
        self.account(owner).held.fetch_add(to as isize - from as isize, Relaxed);
    }

    /// A counter that changes hands is no growth.
    pub fn transfer(&self, from: Owner, to: Owner, bytes: usize) {
        for (owner, change) in [(from, -(bytes as isize)), (to, bytes as isize)] {
            self.account(owner).held.fetch_add(change, Relaxed);
            self.account(owner).baseline.fetch_add(change, Relaxed);
        }
    }

    pub fn note_eviction(&self, owner: Owner) {
        self.account(owner).overflowed.store(true, Relaxed);
        self.evictions.fetch_add(1, Relaxed);
    }

    /// Such an owner has no baseline, so that what a flood has left goes first too.
    pub fn has_overflowed(&self, owner: Owner) -> bool {
        owner == Owner::OVERFLOW
            || owner != Owner::UNKNOWN && self.account(owner).overflowed.load(Relaxed)
    }

    /// Several that have grown alike pay together, since a flood may be spread over many rules.
    pub fn debtors(&self) -> Debtors {
        let growth = |(owner, account): (usize, &Account)| {
            let baseline = match Owner(owner as u16) {
                // Restored counters could be anybody's, so they go only to leave others the last part.
                Owner::UNKNOWN => self.scarce() as isize,
                owner if self.has_overflowed(owner) => 0,
                _ => account.baseline.load(Relaxed),
            };
            let held = account.held.load(Relaxed);
            (held > 0).then_some((owner, held - baseline))
        };
        let all: Vec<_> = self.all().filter_map(growth).collect();
        let most = all.iter().map(|(_, growth)| *growth).max().unwrap_or(0);
        let mut debtors = vec![false; all.last().map_or(0, |(owner, _)| owner + 1)];
        all.into_iter()
            .for_each(|(owner, growth)| debtors[owner] = growth >= most - most.abs() / 4);
        Debtors(debtors)
    }

    fn scarce(&self) -> usize {
        self.limit / 16 * 13
    }

    fn account(&self, Owner(number): Owner) -> &Account {
        let (page, place) = (usize::from(number) / PAGE, usize::from(number) % PAGE);
        &self.accounts[page].get_or_init(|| std::array::from_fn(|_| Account::default()).into())
            [place]
    }

    fn all(&self) -> impl Iterator<Item = (usize, &Account)> {
        let pages = (0..).step_by(PAGE).zip(&self.accounts);
        pages.filter_map(|(first, page)| Some((first..).zip(page.get()?.iter()))).flatten()
    }
}

impl Debtors {
    pub fn include(&self, Owner(number): Owner) -> bool {
        self.0.get(usize::from(number)) == Some(&true)
    }
}
