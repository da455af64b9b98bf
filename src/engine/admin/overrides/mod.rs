//! One key's own limit, set at run time.

mod index;
mod target;

pub(in crate::engine) use index::OverrideIndex;
pub(crate) use target::{OverrideTarget, TextEntry};

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::algorithm::MAX_LIMIT;
use crate::engine::{Engine, regime::Regime};
use crate::time::{ClockExt, UnixTime};

const MAX_OVERRIDES: usize = 100_000;
const MAX_TARGET_BYTES: usize = 2_048;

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
    #[error(
        "`{0}` is a range, but an override is for one counter; name one address, or give the range a rule with `cidr` or `prefix`"
    )]
    Range(String),
    #[error(
        "`{0}` is a pattern, but an override is for one counter; name one value, or change the rule's limit"
    )]
    Pattern(String),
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

impl Override {
    fn expires(&self) -> Option<UnixTime> {
        self.expires_at.map(|at| UnixTime::from_micros(at.as_microsecond().max(0) as u64))
    }

    pub fn is_live(&self, now: UnixTime) -> bool {
        self.expires().is_none_or(|expires| now < expires)
    }
}

impl Overrides {
    pub fn list(&self, now: UnixTime) -> Vec<Override> {
        self.all.lock().values().filter(|it| it.is_live(now)).cloned().collect()
    }

    pub fn unsaved(&self) -> bool {
        self.unsaved.load(Relaxed)
    }

    pub fn take_unsaved(&self, now: UnixTime) -> Vec<Override> {
        self.unsaved.store(false, Relaxed);
        self.list(now)
    }
}

impl Engine {
    pub(crate) fn list_overrides(&self) -> Vec<Override> {
        self.overrides.list(self.clock.time())
    }

    /// It takes the place of any other for the same counter. Returns it as it was understood.
    pub(crate) async fn set_override(&self, mut new: Override) -> Result<Override, Refusal> {
        let given = self.overrides_of(&new.target);
        new.target = new.target.understood(&self.regime.load().policy)?;
        // An address's own override would keep it out of the one that its network gets.
        let mut replaced = [given, self.overrides_of(&new.target)].concat();
        self.check_override(&new, replaced.is_empty())?;
        replaced.retain(|target| *target != new.target);
        self.push_override(&new.target, Some(&new)).await?;
        for target in &replaced {
            self.push_override(target, None).await?;
        }
        if !replaced.is_empty() {
            self.drop_overrides(|it| replaced.contains(&it.target));
        }
        let mut all = self.overrides.all.lock();
        let regime = self.regime.load();
        for (counter, reach) in new.target.counters(&regime.policy, &self.secret) {
            regime.overrides.set(counter, reach, new.clone());
        }
        all.insert(new.target.clone(), new.clone());
        self.overrides.unsaved.store(true, Relaxed);
        Ok(new)
    }

    /// Removes the overrides of the target's counter, and says whether there was one.
    pub(crate) async fn remove_override(&self, target: &OverrideTarget) -> Result<bool, Refusal> {
        let mut targets = self.overrides_of(target);
        if let (true, Ok(understood)) =
            (targets.is_empty(), target.understood(&self.regime.load().policy))
        {
            targets = self.overrides_of(&understood);
            targets.push(understood);
        }
        targets.push(target.clone());
        targets.sort();
        targets.dedup();
        let mut removed = false;
        for target in &targets {
            removed |= self.push_override(target, None).await?;
        }
        Ok(removed | self.drop_overrides(|it| targets.contains(&it.target)))
    }

    /// The overrides of the counter that `target` names as it stands.
    fn overrides_of(&self, target: &OverrideTarget) -> Vec<OverrideTarget> {
        let regime = self.regime.load();
        let counter = target.counter(&regime.policy, &self.secret);
        counter.map(|counter| regime.overrides.targets(counter)).unwrap_or_default()
    }

    fn check_override(&self, new: &Override, is_more: bool) -> Result<(), BadOverride> {
        let bytes = new.target.entries.iter().map(|it| it.key.len() + it.value.len());
        if new.limit > MAX_LIMIT {
            Err(BadOverride::TooLarge)
        } else if bytes.sum::<usize>() > MAX_TARGET_BYTES {
            Err(BadOverride::TooLong)
        } else if is_more && self.overrides.all.lock().len() >= MAX_OVERRIDES {
            Err(BadOverride::TooMany)
        } else {
            Ok(())
        }
    }

    pub(in crate::engine) fn drop_expired_overrides(&self) {
        let now = self.clock.time();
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
    ) -> Arc<Regime> {
        let all = self.overrides.all.lock();
        let regime = successor(&self.regime.load());
        self.resize(&regime, &all);
        let idle = all.keys().filter(|target| target.understood(&regime.policy).is_err()).count();
        if idle > 0 {
            tracing::warn!(
                idle,
                "some overrides lie idle, since the policy has no counter for them"
            );
        }
        self.regime.swap(regime.into())
    }

    /// An override whose limit the policy lacks lies idle until a policy has it again.
    fn resize(&self, regime: &Regime, all: &BTreeMap<OverrideTarget, Override>) {
        regime.overrides.replace(all.values().flat_map(|it| {
            let counters = it.target.counters(&regime.policy, &self.secret);
            counters.map(move |(counter, reach)| (counter, reach, it))
        }));
    }
}
