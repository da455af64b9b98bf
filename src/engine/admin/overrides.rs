//! One key's own limit, set at run time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dashmap::DashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::algorithm::MAX_LIMIT;
use crate::call::Entry;
use crate::engine::{Engine, regime::Regime};
use crate::policy::Policy;
use crate::store::Key;
use crate::time::{Clock, Micros};

const MAX_OVERRIDES: usize = 100_000;
const MAX_TARGET_BYTES: usize = 2_048;

/// Which counter an override is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct OverrideTarget {
    pub domain: String,
    pub entries: Vec<TextEntry>,
    /// Which of the rule's `rate_limits`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TextEntry {
    pub key: String,
    #[serde(default)]
    pub value: String,
}

/// A size in place of the policy's. The algorithm, the window and what was used all stay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Override {
    #[serde(flatten)]
    pub target: OverrideTarget,
    pub limit: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum BadOverride {
    #[error("no limit applies to these entries, so there is none to override; explain says why")]
    NoLimit,
    #[error("name one of the rule's limits: {0}")]
    WhichLimit(String),
    #[error("the limit is above {MAX_LIMIT}")]
    TooLarge,
    #[error("the entries are longer than {MAX_TARGET_BYTES} bytes")]
    TooLong,
    #[error("there are {MAX_OVERRIDES} overrides already")]
    TooMany,
}

/// The overrides as they were given. They outlive any one policy.
#[derive(Default)]
pub(crate) struct Overrides {
    all: Mutex<BTreeMap<OverrideTarget, Override>>,
    unsaved: AtomicBool,
}

/// The overrides that apply under one policy: sizes and expiries by counter.
#[derive(Default)]
pub(in crate::engine) struct Resized {
    any: AtomicBool,
    sizes: DashMap<Key, (u64, Option<Micros>)>,
}

#[inline]
pub(in crate::engine) fn resized(
    resized: &Resized,
    counter: Key,
    clock: &dyn Clock,
) -> Option<u64> {
    let (size, expires) = *resized.any.load(Relaxed).then(|| resized.sizes.get(&counter))??;
    expires.is_none_or(|expires| clock.now() < expires).then_some(size)
}

impl Override {
    fn expires(&self) -> Option<Micros> {
        self.expires_at.map(|at| at.as_microsecond().max(0) as Micros)
    }

    pub fn is_live(&self, now: Micros) -> bool {
        self.expires().is_none_or(|expires| now < expires)
    }
}

impl Overrides {
    pub fn list(&self, now: Micros) -> Vec<Override> {
        self.all.lock().values().filter(|it| it.is_live(now)).cloned().collect()
    }

    pub fn unsaved(&self) -> bool {
        self.unsaved.load(Relaxed)
    }

    pub fn take_unsaved(&self, now: Micros) -> Vec<Override> {
        self.unsaved.store(false, Relaxed);
        self.list(now)
    }
}

impl Engine {
    pub(crate) fn list_overrides(&self) -> Vec<Override> {
        self.overrides.list(self.clock.now())
    }

    pub(crate) async fn set_override(&self, new: Override) -> Result<(), Refusal> {
        self.check_override(&new)?;
        self.push_override(&new.target, Some(&new)).await?;
        let mut all = self.overrides.all.lock();
        let regime = self.regime.load();
        if let Ok(counter) = self.counter_of(&new.target, &regime.policy) {
            regime.resized.any.store(true, Relaxed);
            regime.resized.sizes.insert(counter, (new.limit, new.expires()));
        }
        all.insert(new.target.clone(), new);
        self.overrides.unsaved.store(true, Relaxed);
        Ok(())
    }

    fn check_override(&self, new: &Override) -> Result<(), BadOverride> {
        let target = &new.target;
        if new.limit > MAX_LIMIT {
            return Err(BadOverride::TooLarge);
        }
        if target.entries.iter().map(|it| it.key.len() + it.value.len()).sum::<usize>()
            > MAX_TARGET_BYTES
        {
            return Err(BadOverride::TooLong);
        }
        let all = self.overrides.all.lock();
        if all.len() >= MAX_OVERRIDES && !all.contains_key(target) {
            return Err(BadOverride::TooMany);
        }
        self.counter_of(target, &self.regime.load().policy).map(drop)
    }

    /// Whether there was one.
    pub(crate) async fn remove_override(&self, target: &OverrideTarget) -> Result<bool, Refusal> {
        Ok(self.push_override(target, None).await? | self.drop_overrides(|it| it.target == *target))
    }

    pub(in crate::engine) fn drop_expired_overrides(&self) {
        let now = self.clock.now();
        self.drop_overrides(|it| !it.is_live(now));
    }

    fn drop_overrides(&self, doomed: impl Fn(&Override) -> bool) -> bool {
        let mut all = self.overrides.all.lock();
        let dropped = all.extract_if(.., |_, it| doomed(it)).count() > 0;
        if dropped {
            self.overrides.unsaved.store(true, Relaxed);
            self.resize(&self.regime.load(), &all);
        }
        dropped
    }

    pub(in crate::engine) fn replace_overrides(&self, overrides: Vec<Override>) {
        let mut all = self.overrides.all.lock();
        *all = overrides.into_iter().map(|it| (it.target.clone(), it)).collect();
        self.resize(&self.regime.load(), &all);
    }

    /// Puts a regime in force with the overrides applied, and none lost meanwhile.
    pub(in crate::engine) fn install(
        &self,
        successor: impl FnOnce(&Regime) -> Regime,
    ) -> std::sync::Arc<Regime> {
        let all = self.overrides.all.lock();
        let regime = successor(&self.regime.load());
        self.resize(&regime, &all);
        self.regime.swap(regime.into())
    }

    /// An override whose limit the policy lacks lies idle until a policy has it again.
    fn resize(&self, regime: &Regime, all: &BTreeMap<OverrideTarget, Override>) {
        let applying = all.values().filter_map(|it| {
            Some((
                self.counter_of(&it.target, &regime.policy).ok()?,
                (it.limit.min(MAX_LIMIT), it.expires()),
            ))
        });
        let applying: BTreeMap<_, _> = applying.collect();
        regime.resized.sizes.retain(|counter, _| applying.contains_key(counter));
        regime.resized.any.store(!applying.is_empty(), Relaxed);
        applying
            .into_iter()
            .for_each(|(counter, size)| _ = regime.resized.sizes.insert(counter, size));
    }

    fn counter_of(&self, target: &OverrideTarget, policy: &Policy) -> Result<Key, BadOverride> {
        let entries: Vec<_> = target
            .entries
            .iter()
            .map(|it| Entry { key: it.key.as_bytes(), value: it.value.as_bytes() })
            .collect();
        let domain = policy.domain(target.domain.as_bytes()).ok_or(BadOverride::NoLimit)?;
        let crate::policy::Match { rule, key, .. } = domain.find(&entries, &self.secret);
        let limit = match (rule.map_or(&[][..], |rule| &rule.limits), target.name.as_deref()) {
            ([], _) => return Err(BadOverride::NoLimit),
            ([only], None) => only,
            (limits, name) => {
                limits.iter().find(|it| it.name.as_deref() == name).ok_or_else(|| {
                    BadOverride::WhichLimit(
                        limits
                            .iter()
                            .map(|it| it.name.as_deref().unwrap_or("(it has no name)"))
                            .collect::<Vec<_>>()
                            .join(", "),
                    )
                })?
            }
        };
        Ok(key.with(limit.tag))
    }
}
