//! The series that are named by callers' values. Idle ones make room for new ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dashmap::DashMap;
use parking_lot::{Mutex, MutexGuard};

use super::{Count, Kind, Series, registered};
use crate::call::Entry;
use crate::policy::{Domain, Rule, RulePath};
use crate::store::{Identity, Key, Secret};
use crate::text::clip;
use crate::time::{Period, UnixTime};

const MOST: usize = 2_000;
/// Long enough for a series' last counts to be collected.
const IDLE: Period = Period::from_secs(60);

#[derive(Default)]
pub(super) struct ValueSeries {
    live: DashMap<Key, Arc<Series>>,
    history: Mutex<History>,
    /// Descriptors that found no room, and were counted under their rule.
    pub crowded_out: AtomicU64,
}

#[derive(Default)]
pub(super) struct History {
    /// The calls that each series had counted, and since when.
    seen: HashMap<Key, (u64, UnixTime)>,
    crowded_out: u64,
    /// What the dropped series had counted, by rule, so that its totals never fall.
    dropped: HashMap<Key, Arc<Series>>,
}

impl ValueSeries {
    /// For `detailed_metric`, `value_to_metric` and limits in the request, if there is room.
    #[cold]
    pub fn get(
        &self,
        domain: &Domain,
        rule: Option<&Rule>,
        entries: &[Entry],
    ) -> Option<Arc<Series>> {
        let levels = rule.map(|rule| rule.path.levels()).unwrap_or_default();
        let detailed = rule.is_none_or(|rule| rule.detailed_metric);
        let shown = entries.iter().enumerate().map(|(depth, entry)| match levels.get(depth) {
            Some(level) if level.shared || !(detailed || level.value_to_metric) => {
                (level.key.as_bytes(), level.value.as_bytes())
            }
            _ => (entry.key, entry.value),
        });
        let id = rule.map_or(domain.id, |rule| rule.path.id);
        let mut identity = Identity::default();
        identity.push(&id.to_bytes());
        shown.clone().flat_map(<[_; 2]>::from).for_each(|part| identity.push(clip(part)));
        let series = registered(&self.live, MOST, identity.hash(&Secret::NONE), || {
            let labels = shown.take(8).map(|(key, value)| RulePath::label(clip(key), clip(value)));
            Arc::new(Series {
                id,
                labels: labels.collect(),
                ..match rule {
                    Some(rule) => Series::of_rule(domain, rule),
                    None => Series::new(Kind::Rule, &domain.name, "(limit in the request)"),
                }
            })
        });
        self.crowded_out.fetch_add(series.is_none().into(), Relaxed);
        series
    }

    /// All of them. None is dropped while the guard is held, so none is counted twice or missed.
    pub fn all(&self) -> (Vec<Arc<Series>>, MutexGuard<'_, History>) {
        let history = self.history.lock();
        let live = self.live.iter().map(|series| series.clone());
        (live.chain(history.dropped.values().cloned()).collect(), history)
    }

    /// Drops the idle series, if others have found no room since the last sweep.
    pub fn sweep(&self, now: UnixTime) {
        let History { seen, crowded_out, dropped } = &mut *self.history.lock();
        let crowded = std::mem::replace(crowded_out, self.crowded_out.load(Relaxed)) < *crowded_out;
        self.live.retain(|key, series| {
            let totals = series.totals();
            let calls =
                totals[Count::CallsOk] + totals[Count::CallsOver] + totals[Count::CallsShadowed];
            let (known, since) = seen.entry(*key).or_insert((calls, now));
            if std::mem::replace(known, calls) != calls {
                *since = now;
            }
            let stays = !crowded || now - *since < IDLE || Arc::strong_count(series) > 1;
            if !stays {
                seen.remove(key);
                dropped.entry(series.id).or_insert_with(|| series.unlabelled().into()).add(totals);
            }
            stays
        });
    }

    /// Forgets the series of the rules that are gone.
    pub fn retain(&self, is_present: impl Fn(&Key) -> bool) {
        let history = &mut *self.history.lock();
        self.live.retain(|_, series| is_present(&series.id));
        history.seen.retain(|key, _| self.live.contains_key(key));
        history.dropped.retain(|id, _| is_present(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Stats;
    use crate::{call::Descriptor, policy::Policy};

    #[test]
    fn idle_values_make_room_and_their_rule_keeps_its_totals() {
        let yaml = "{domain: d, descriptors: [{key: user, detailed_metric: true}]}";
        let (policy, stats) = (Policy::parse(yaml).unwrap(), Stats::new(0.8));
        let (index, domain) = (crate::stats::SeriesIndex::of(&policy), policy.domain(b"d"));
        let hit = |user: &str| {
            let (rule, descriptor) =
                (domain.unwrap().rules.iter().next(), Descriptor::new("user", user));
            stats.record(&index, domain, rule, &descriptor, |it| it.adder()(Count::CallsOk, 1));
        };
        let shown = |label: &str| stats.all().iter().any(|series| series.labels == [label]);
        (0..MOST).for_each(|user| hit(&user.to_string()));
        let (start, tick) = (UnixTime::EPOCH, Period::MICROSECOND);
        let idle = start + IDLE;
        for (now, has_room) in
            [(start, false), (idle - tick, false), (idle, false), (idle + tick, true)]
        {
            ["7", "new"].into_iter().for_each(hit);
            assert_eq!(shown("user_new"), has_room);
            stats.sweep(now);
        }
        assert!(shown("user_7") && !shown("user_8"));
        assert_eq!(stats.crowded_out(), 3);
        let by_rule = stats.by_rule();
        let (_, totals) = by_rule.iter().find(|(series, _)| series.rule == "user").unwrap();
        assert_eq!(totals[Count::CallsOk], MOST as u64 + 8);
    }
}
