use std::ops::Index;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::threads::PerThread;

/// What is counted. Calls count descriptors, and hits their costs.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    CallsOk,
    CallsOver,
    /// Over, but let pass by the rule's `shadow_mode`.
    CallsShadowed,
    /// The costs that fitted.
    HitsWithin,
    /// The costs that did not fit, whole.
    HitsRefused,
    /// The parts of costs that fell between the near-limit ratio and the limit.
    HitsNear,
    /// The parts of costs that fell above the limit.
    HitsOver,
    HitsShadowed,
    HitsRefunded,
}

const COUNTS: usize = Count::HitsRefunded as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Rule,
    /// A domain's descriptors that reached no rule.
    Unmatched,
    UnknownDomain,
}

/// The counts of one rule.
pub(crate) struct Series {
    pub kind: Kind,
    pub domain: String,
    pub rule: String,
    /// One for each level, as envoyproxy/ratelimit's statistics have them.
    pub labels: Vec<String>,
    counts: PerThread<[AtomicU64; COUNTS]>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals([u64; COUNTS]);

impl Series {
    pub(super) fn new(kind: Kind, domain: &str, rule: String, labels: Vec<String>) -> Arc<Self> {
        Arc::new(Self { kind, domain: domain.into(), rule, labels, counts: PerThread::default() })
    }

    /// A way to add to this thread's counts.
    #[inline]
    pub fn adder(&self) -> impl Fn(Count, u64) {
        let counts = self.counts.here();
        move |count, amount| {
            if amount > 0 {
                counts[count as usize].fetch_add(amount, Relaxed);
            }
        }
    }

    pub fn totals(&self) -> Totals {
        let of_thread = |counts: &[AtomicU64; COUNTS]| {
            Totals(counts.each_ref().map(|count| count.load(Relaxed)))
        };
        self.counts.iter().map(of_thread).fold(Totals::default(), Totals::plus)
    }
}

impl Totals {
    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].wrapping_add(other.0[index])))
    }
}

impl Index<Count> for Totals {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}
