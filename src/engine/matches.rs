//! Which rule each descriptor of a call reaches.

use smallvec::SmallVec;

use super::active::ActivePolicy;
use crate::call::Call;
use crate::policy::{Domain, Limit, Match};
use crate::store::{Key, Secret};

pub(crate) struct Matches<'a> {
    pub(super) active: &'a ActivePolicy,
    pub(super) domain: Option<&'a Domain>,
    /// One for each descriptor.
    pub(super) each: SmallVec<Match<'a>, 4>,
    /// The limits that descriptors bring, in their order.
    pub(super) requested: Vec<Limit>,
}

impl<'a> Matches<'a> {
    #[inline]
    pub(super) fn of(call: &Call, active: &'a ActivePolicy, secret: &Secret) -> Self {
        let (domain, mut requested) = (active.policy.domain(call.domain), Vec::new());
        let mut each = SmallVec::with_capacity(call.descriptors.len());
        for descriptor in &call.descriptors {
            let entries = &descriptor.entries;
            each.push(
                match (domain.filter(|_| descriptor.control().is_none()), descriptor.limit) {
                    (None, _) => Match::default(),
                    (Some(domain), Some(limit)) => {
                        requested.push(Limit::requested(
                            limit,
                            domain.id,
                            entries,
                            active.policy.options(),
                        ));
                        domain.bypass(entries, secret)
                    }
                    (Some(domain), None) => domain.find(entries, secret),
                },
            );
        }
        Self { active, domain, each, requested }
    }

    /// Whether any of its limits can make a call wait, for a lease or for its turn.
    #[inline]
    pub fn may_wait(&self) -> bool {
        let mut limits = self.each.iter().flat_map(limits_of);
        limits.any(|it| it.algorithm.max_wait().is_some() || it.algorithm.wait().is_some())
    }

    /// The counters of the rules' limits, and of their shares of a controller's rate.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.each.iter().flat_map(|matched| {
            limits_of(matched).iter().flat_map(|limit| {
                let own = matched.key.with(limit.tag);
                let spec = limit.controller.map(|place| &self.active.controllers[place].spec);
                let share = spec.filter(|it| it.bounds_rate()).map(|it| own.with(it.tag));
                std::iter::once(own).chain(share)
            })
        })
    }
}

fn limits_of<'a>(matched: &Match<'a>) -> &'a [Limit] {
    matched.rule.map_or(&[], |rule| &rule.limits)
}
