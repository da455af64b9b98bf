//! Sets and removes overrides, and keeps them in force across reloads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::algorithm::MAX_LIMIT;
use crate::engine::overrides::{
    BadOverride, MAX_OVERRIDES, MAX_TARGET_BYTES, Override, OverrideTarget,
};
use crate::engine::{Core, active::ActivePolicy};
use crate::time::UnixTime;

pub(crate) struct OverrideChange {
    pub set: Option<Override>,
    pub removed: Vec<OverrideTarget>,
}

/// The overrides as they were given. They outlive any one policy.
#[derive(Default)]
pub(crate) struct Overrides {
    all: Mutex<BTreeMap<OverrideTarget, Override>>,
    unsaved: AtomicBool,
}

impl Overrides {
    pub fn list(&self, now: UnixTime) -> Vec<Override> {
        self.all.lock().values().filter(|it| it.is_live(now)).cloned().collect()
    }

    /// Whether these targets have overrides, and only ones that have run out.
    pub fn have_expired(&self, targets: &[OverrideTarget], now: UnixTime) -> bool {
        let all = self.all.lock();
        let mut known = targets.iter().filter_map(|target| all.get(target)).peekable();
        known.peek().is_some() && known.all(|it| !it.is_live(now))
    }

    pub fn unsaved(&self) -> bool {
        self.unsaved.load(Relaxed)
    }

    pub fn take_unsaved(&self, now: UnixTime) -> Vec<Override> {
        self.unsaved.store(false, Relaxed);
        self.list(now)
    }
}

impl Core {
    pub(crate) fn list_overrides(&self) -> Vec<Override> {
        self.overrides.list(self.now())
    }

    /// The override as it is understood, and the others of its counter, whose place it takes.
    pub fn plan_override(
        &self,
        mut new: Override,
    ) -> Result<(Override, Vec<OverrideTarget>), BadOverride> {
        let given = self.overrides_of(&new.target);
        new.target = new.target.understood(&self.active().policy)?;
        // An address's own override would keep it out of the one that its network gets.
        let mut replaced = [given, self.overrides_of(&new.target)].concat();
        self.check_override(&new, replaced.is_empty())?;
        replaced.retain(|target| *target != new.target);
        Ok((new, replaced))
    }

    /// Every spelling under which the target's counter may have an override.
    pub fn plan_removal(&self, target: &OverrideTarget) -> Vec<OverrideTarget> {
        let mut targets = self.overrides_of(target);
        if let (true, Ok(understood)) =
            (targets.is_empty(), target.understood(&self.active().policy))
        {
            targets = self.overrides_of(&understood);
            targets.push(understood);
        }
        targets.push(target.clone());
        targets.sort();
        targets.dedup();
        targets
    }

    /// Returns whether anything was removed.
    pub fn change_overrides(&self, OverrideChange { set, removed }: OverrideChange) -> bool {
        let dropped = !removed.is_empty() && self.drop_overrides(|it| removed.contains(&it.target));
        if let Some(new) = set {
            let mut all = self.overrides.all.lock();
            let active = self.active();
            for (counter, reach) in new.target.counters(&active.policy, &self.secret) {
                active.overrides.set(counter, reach, new.clone());
            }
            all.insert(new.target.clone(), new);
            self.overrides.unsaved.store(true, Relaxed);
        }
        dropped
    }

    /// The overrides of the counter that `target` names as it stands.
    fn overrides_of(&self, target: &OverrideTarget) -> Vec<OverrideTarget> {
        let active = self.active();
        let counter = target.counter(&active.policy, &self.secret);
        counter.map(|counter| active.overrides.targets(counter)).unwrap_or_default()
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
        let now = self.now();
        self.drop_overrides(|it| !it.is_live(now));
    }

    fn drop_overrides(&self, doomed: impl Fn(&Override) -> bool) -> bool {
        let mut all = self.overrides.all.lock();
        let dropped = all.extract_if(.., |_, it| doomed(it)).count() > 0;
        if dropped {
            self.overrides.unsaved.store(true, Relaxed);
            self.resize(&self.active(), &all);
        }
        dropped
    }

    pub fn replace_overrides(&self, overrides: Vec<Override>) {
        let mut all = self.overrides.all.lock();
        *all = overrides.into_iter().map(|it| (it.target.clone(), it)).collect();
        self.resize(&self.active(), &all);
    }

    /// Puts a policy in force with the overrides applied, and none lost meanwhile.
    pub(in crate::engine) fn install(
        &self,
        successor: impl FnOnce(&ActivePolicy) -> ActivePolicy,
    ) -> Arc<ActivePolicy> {
        let all = self.overrides.all.lock();
        let active = successor(&self.active());
        self.resize(&active, &all);
        let idle = all.keys().filter(|target| target.understood(&active.policy).is_err()).count();
        if idle > 0 {
            tracing::warn!(
                idle,
                "some overrides lie idle, since the policy has no counter for them"
            );
        }
        self.active.swap(active.into())
    }

    /// An override whose limit the policy lacks lies idle until a policy has it again.
    fn resize(&self, active: &ActivePolicy, all: &BTreeMap<OverrideTarget, Override>) {
        active.overrides.replace(all.values().flat_map(|it| {
            let counters = it.target.counters(&active.policy, &self.secret);
            counters.map(move |(counter, reach)| (counter, reach, it))
        }));
    }
}
