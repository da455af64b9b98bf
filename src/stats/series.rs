use std::ops::Index;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::policy::{Domain, Rule};
use crate::store::Key;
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
    /// That of its rule, else of its domain.
    pub(super) id: Key,
    pub domain: String,
    pub rule: String,
    /// The rule as Weir's own metrics name it, with fingerprints in place of credentials.
    pub redacted_rule: String,
    /// One for each level, as envoyproxy/ratelimit's statistics have them.
    pub labels: Vec<String>,
    pub(super) counts: PerThread<[AtomicU64; COUNTS]>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals([u64; COUNTS]);

impl Series {
    pub(super) fn new(kind: Kind, domain: &str, rule: &str) -> Self {
        Self {
            kind,
            id: Key::default(),
            domain: domain.into(),
            rule: rule.into(),
            redacted_rule: rule.into(),
            labels: Vec::new(),
            counts: PerThread::default(),
        }
    }

    pub(super) fn of_rule(domain: &Domain, Rule { path, .. }: &Rule) -> Self {
        let named = Self::new(Kind::Rule, &domain.name, &path.to_string());
        Self { id: path.id, redacted_rule: path.redacted(), labels: path.labels(), ..named }
    }

    /// An empty series of the same rule, which envoyproxy/ratelimit's statistics leave out.
    pub(super) fn unlabelled(&self) -> Self {
        let named = Self::new(self.kind, &self.domain, &self.rule);
        Self { id: self.id, redacted_rule: self.redacted_rule.clone(), ..named }
    }

    pub(super) fn add(&self, Totals(totals): Totals) {
        self.counts
            .here()
            .iter()
            .zip(totals)
            .for_each(|(sum, more)| _ = sum.fetch_add(more, Relaxed));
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
