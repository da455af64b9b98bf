//! Which rule each descriptor of a call reaches.

use smallvec::SmallVec;

use crate::call::Call;
use crate::engine::{Settings, regime::Regime};
use crate::policy::{Domain, Rule};
use crate::store::{Identity, Key, Secret};

pub(crate) struct Matches<'a> {
    pub(in crate::engine) regime: &'a Regime,
    pub(in crate::engine) domain: Option<&'a Domain>,
    /// One for each descriptor.
    pub(in crate::engine) each: SmallVec<[Match<'a>; 4]>,
}

#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Match<'a> {
    pub rule: Option<&'a Rule>,
    /// With a limit's tag, it names a counter.
    pub(super) key: Key,
}

impl<'a> Matches<'a> {
    #[inline]
    pub(in crate::engine) fn of(call: &Call, regime: &'a Regime, secret: &Secret) -> Self {
        let domain = regime.policy.domain(call.domain);
        let mut each = SmallVec::with_capacity(call.descriptors.len());
        for descriptor in &call.descriptors {
            let Some(domain) = domain.filter(|_| descriptor.errand().is_none()) else {
                each.push(Match::default());
                continue;
            };
            let mut identity = Identity::default();
            identity.push(call.domain);
            let rule = if descriptor.limit.is_some() {
                descriptor.entries.iter().for_each(|entry| entry.identify(&mut identity));
                None
            } else {
                domain.rules.find(&descriptor.entries, &mut identity)
            };
            let counts = descriptor.limit.is_some() || rule.is_some_and(|it| !it.limits.is_empty());
            each.push(Match {
                rule,
                key: if counts { identity.hash(secret) } else { Key::default() },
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

impl Match<'_> {
    pub fn shadowed(&self) -> bool {
        self.rule.is_some_and(|rule| rule.shadow)
    }

    pub fn in_quota(&self, settings: &Settings) -> bool {
        settings.quota_mode || self.rule.is_some_and(|rule| rule.quota)
    }
}
