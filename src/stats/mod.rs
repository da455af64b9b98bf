//! Counts of decisions. Every kind of metric is drawn from these.

mod refused_keys;
mod series;
mod value_series;

pub(crate) use series::{Count, Kind, Series, Totals};

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use hashbrown::HashSet;

use self::{refused_keys::RefusedKeys, value_series::ValueSeries};
use crate::call::Descriptor;
use crate::policy::{Domain, Policy, Rule};
use crate::store::Key;
use crate::time::UnixTime;

const MAX_RULE_SERIES: usize = 10_000;

pub(crate) struct Stats {
    by_rule: DashMap<Key, Arc<Series>>,
    by_value: ValueSeries,
    /// For the rules beyond the cap.
    others: Arc<Series>,
    unknown_domain: Arc<Series>,
    pub refused_keys: RefusedKeys,
    /// The part of a limit from which hits count as near it.
    pub near_limit_ratio: f32,
    /// Calls that only `SHADOW_MODE` let pass.
    pub rescued_calls: AtomicU64,
}

/// The series of one policy's rules and domains, by their numbers, from their first hits on.
#[derive(Default)]
pub(crate) struct SeriesIndex {
    rules: Box<[OnceLock<Arc<Series>>]>,
    unmatched: Box<[OnceLock<Arc<Series>>]>,
}

impl SeriesIndex {
    pub fn of(policy: &Policy) -> Self {
        let empty = |count| vec![OnceLock::new(); count].into();
        Self { rules: empty(policy.rule_count()), unmatched: empty(policy.domain_count()) }
    }
}

impl Stats {
    pub fn new(near_limit_ratio: f32) -> Self {
        Self {
            by_rule: DashMap::new(),
            by_value: ValueSeries::default(),
            others: Series::new(Kind::Rule, "", "(other rules)").into(),
            unknown_domain: Series::new(Kind::UnknownDomain, "", "").into(),
            refused_keys: RefusedKeys::default(),
            near_limit_ratio,
            rescued_calls: 0.into(),
        }
    }

    /// Runs `count` on the series of a descriptor that reached `rule` in `domain`.
    #[inline]
    pub fn record(
        &self,
        index: &SeriesIndex,
        domain: Option<&Domain>,
        rule: Option<&Rule>,
        descriptor: &Descriptor,
        count: impl FnOnce(&Series),
    ) {
        let Some(domain) = domain else { return count(&self.unknown_domain) };
        let by_value = descriptor.limit.is_some()
            || rule.is_some_and(|rule| rule.detailed_metric || rule.path.shows_values);
        if let Some(series) =
            by_value.then(|| self.by_value.get(domain, rule, &descriptor.entries)).flatten()
        {
            return count(&series);
        }
        count(match rule {
            Some(rule) => index.rules[rule.number].get_or_init(|| {
                self.register(rule.path.id, || Series::of_rule(domain, rule).into())
            }),
            None if descriptor.limit.is_some() => &self.others,
            None => index.unmatched[domain.number].get_or_init(|| {
                self.register(domain.id, || Series::new(Kind::Unmatched, &domain.name, "").into())
            }),
        });
    }

    pub fn all(&self) -> Vec<Arc<Series>> {
        self.sorted(self.by_value.all().0)
    }

    /// How many descriptors were counted without their values, for want of room.
    pub fn crowded_out(&self) -> u64 {
        self.by_value.crowded_out.load(Relaxed)
    }

    pub fn sweep(&self, now: UnixTime) {
        self.refused_keys.fade();
        self.by_value.sweep(now);
    }

    fn sorted(&self, by_value: Vec<Arc<Series>>) -> Vec<Arc<Series>> {
        let registered = self.by_rule.iter().map(|series| series.clone()).chain(by_value);
        let mut all: Vec<_> =
            registered.chain([self.others.clone(), self.unknown_domain.clone()]).collect();
        all.sort_by(|a, b| (&a.domain, &a.rule, &a.labels).cmp(&(&b.domain, &b.rule, &b.labels)));
        all
    }

    /// The totals of each rule that was reached, whatever values its series show.
    pub fn by_rule(&self) -> Vec<(Arc<Series>, Totals)> {
        let (by_value, _none_dropped) = self.by_value.all();
        let mut all: Vec<_> = self
            .sorted(by_value)
            .into_iter()
            .map(|series| (series.clone(), series.totals()))
            .collect();
        all.dedup_by(|(series, totals), (kept, sum)| {
            let same = (&series.domain, &series.rule) == (&kept.domain, &kept.rule);
            *sum = if same { sum.plus(*totals) } else { *sum };
            same
        });
        all.retain(|(series, totals)| {
            !Arc::ptr_eq(series, &self.others)
                || totals[Count::CallsOk] + totals[Count::CallsOver] > 0
        });
        all
    }

    /// Forgets the rules that are gone, so that a policy that keeps changing never fills the cap.
    pub fn follow(&self, policy: &Policy) {
        let mut present = HashSet::new();
        for domain in policy.domains() {
            present.insert(domain.id);
            domain.rules.visit(&mut |rule| _ = present.insert(rule.path.id));
        }
        self.by_rule.retain(|id, _| present.contains(id));
        self.by_value.retain(|id| present.contains(id));
    }

    fn register(&self, id: Key, new: impl FnOnce() -> Arc<Series>) -> Arc<Series> {
        registered(&self.by_rule, MAX_RULE_SERIES, id, new).unwrap_or_else(|| self.others.clone())
    }
}

fn registered(
    all: &DashMap<Key, Arc<Series>>,
    most: usize,
    id: Key,
    new: impl FnOnce() -> Arc<Series>,
) -> Option<Arc<Series>> {
    let known = all.get(&id).map(|series| series.clone());
    known.or_else(|| (all.len() < most).then(|| all.entry(id).or_insert_with(new).clone()))
}
