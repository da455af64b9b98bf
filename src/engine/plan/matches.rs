//! Which rule each descriptor of a call reaches.

use smallvec::SmallVec;

use crate::call::Call;
use crate::engine::regime::Regime;
use crate::policy::{Domain, Match};
use crate::store::{Key, Secret};

pub(crate) struct Matches<'a> {
    pub(in crate::engine) regime: &'a Regime,
    pub(in crate::engine) domain: Option<&'a Domain>,
    /// One for each descriptor.
    pub(in crate::engine) each: SmallVec<Match<'a>, 4>,
}

impl<'a> Matches<'a> {
    #[inline]
    pub(in crate::engine) fn of(call: &Call, regime: &'a Regime, secret: &Secret) -> Self {
        let domain = regime.policy.domain(call.domain);
        let mut each = SmallVec::with_capacity(call.descriptors.len());
        for descriptor in &call.descriptors {
            each.push(match domain.filter(|_| descriptor.errand().is_none()) {
                None => Match::default(),
                Some(domain) if descriptor.limit.is_some() => {
                    domain.bypass(&descriptor.entries, secret)
                }
                Some(domain) => domain.find(&descriptor.entries, secret),
            });
        }
        Self { regime, domain, each }
    }

    /// The counters of the rules' limits, and of their shares of a controller's rate.
    pub(in crate::engine) fn keys(&self) -> impl Iterator<Item = Key> {
        self.each.iter().flat_map(|matched| {
            let limits = matched.rule.map_or(&[][..], |rule| &rule.limits);
            limits.iter().flat_map(|limit| {
                let own = matched.key.with(limit.tag);
                let share =
                    limit.controller.map(|place| own.with(self.regime.controllers[place].spec.tag));
                std::iter::once(own).chain(share)
            })
        })
    }
}
