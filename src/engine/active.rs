use std::sync::Arc;

use hashbrown::HashMap;

use super::{overrides::OverrideIndex, owners::Owners};
use crate::control::Controller;
use crate::policy::Policy;
use crate::stats::SeriesIndex;
use crate::store::Key;
use crate::time::UnixTime;

/// The policy in force, with its controllers at work.
#[derive(Default)]
pub(crate) struct ActivePolicy {
    pub policy: Policy,
    /// In the policy's order.
    pub controllers: Vec<Arc<Controller>>,
    /// Their places, by their tags.
    tags: HashMap<Key, usize>,
    pub(super) overrides: OverrideIndex,
    owners: Owners,
    pub series: SeriesIndex,
}

impl ActivePolicy {
    /// A controller whose settings stay the same keeps all that it has learnt, and any other its rate.
    pub fn reload(&self, mut policy: Policy, now: UnixTime) -> Self {
        let owners = self.owners.assign(&mut policy);
        let controllers = policy.controllers().iter().map(|spec| {
            match self.controller(spec.domain.as_bytes(), spec.name.as_bytes()) {
                Some(same) if same.spec == *spec => same.clone(),
                other => Arc::new(Controller::new(spec.clone(), other.map(|it| &**it), now)),
            }
        });
        Self {
            controllers: controllers.collect(),
            tags: policy.controllers().iter().map(|spec| spec.tag).zip(0..).collect(),
            series: SeriesIndex::of(&policy),
            policy,
            overrides: OverrideIndex::default(),
            owners,
        }
    }

    pub fn tagged(&self, tag: Key) -> Option<&Controller> {
        Some(&self.controllers[*self.tags.get(&tag)?])
    }

    pub fn controller(&self, domain: &[u8], name: &[u8]) -> Option<&Arc<Controller>> {
        self.controllers.get(*self.policy.domain(domain)?.controllers.get(name)?)
    }
}
