//! From a call to the operations that it asks of the store.

mod control;
mod leases;
mod matches;
mod stats;

pub(crate) use leases::Stage;
pub(crate) use matches::Matches;

use std::cmp::Reverse;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::{Call, Descriptor, Settings, charging, regime::Regime};
use crate::control::Controller;
use crate::policy::{Domain, Limit, Match};
use crate::store::{Action, Key, Op, Outcome, Vote, WhenRefused};
use crate::time::{Clock, Period};

/// A call, matched against a policy.
pub(super) struct Plan<'a> {
    pub regime: &'a Regime,
    pub domain: Option<&'a Domain>,
    /// One for each descriptor.
    pub matches: &'a [Match<'a>],
    pub ops: SmallVec<Op<'a>, 4>,
    /// One for each of `ops`.
    pub purposes: SmallVec<Purpose<'a>, 4>,
}

/// What an operation enforces.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// `size` is the limit's own, or an override's.
    Limit {
        limit: &'a Limit,
        size: u64,
    },
    /// A key's share of a controller's rate. `weight` is the rate of the key's own limit.
    Share {
        controller: &'a Controller,
        rate: f64,
        weight: f64,
    },
    Total {
        controller: &'a Controller,
        rate: f64,
    },
}

impl Purpose<'_> {
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Limit { limit, .. } if limit.plain)
    }
}

/// The limits that the call's descriptors bring, in their order.
pub(super) fn requested_limits(call: &Call, matches: &Matches) -> Vec<Limit> {
    let options = matches.regime.policy.options();
    let requested = |descriptor: &Descriptor| {
        let limit = descriptor.own_limit()?;
        Some(Limit::requested(limit, matches.domain?, &descriptor.entries, options))
    };
    call.descriptors.iter().filter_map(requested).collect()
}

impl<'a> Plan<'a> {
    /// A plan with no operations yet. They are listed in place, since it is large.
    pub fn new(Matches { regime, domain, each }: &'a Matches<'_>) -> Self {
        Self {
            regime,
            domain: *domain,
            matches: each,
            ops: SmallVec::new(),
            purposes: SmallVec::new(),
        }
    }

    /// Lists one operation for each limit that matched and was not replaced.
    #[inline(always)]
    pub fn list_ops(
        &mut self,
        call: &Call,
        requested: &'a [Limit],
        settings: &Settings,
        clock: &dyn Clock,
    ) {
        let (regime, replaced) = (self.regime, self.replaced_names());
        let is_replaced = |limit: &Limit| {
            replaced
                .as_ref()
                .zip(limit.name.as_deref())
                .is_some_and(|(names, name)| names.contains(name))
        };
        let (mut requested, mut quota_is_shadowed) = (requested.chunks(1), false);
        for (index, descriptor) in (0..).zip(&call.descriptors) {
            let matched = self.matches[usize::from(index)];
            let limits = match matched.rule {
                Some(rule) => &rule.limits,
                None => descriptor.own_limit().and_then(|_| requested.next()).unwrap_or_default(),
            };
            for limit in limits.iter().filter(|limit| !is_replaced(limit)) {
                let in_quota = settings.in_quota(&matched) && !descriptor.refund;
                quota_is_shadowed |= in_quota && matched.shadowed();
                let (key, address_key, size) = counters(&matched, limit, regime, clock);
                let cost = descriptor.cost.unwrap_or(call.cost);
                let patience = call.patience.filter(|_| cost > 0).map(Period::from);
                let shape = limit.algorithm.shape(size, limit.size, limit.window, patience);
                let op = Op {
                    key,
                    owner: limit.owner,
                    shape,
                    action: if descriptor.refund { Action::Refund } else { Action::Charge },
                    cost,
                    if_in_use: false,
                    descriptor: index,
                    vote: match (settings.shadow_mode || matched.shadowed(), in_quota) {
                        (true, _) => Vote::Abstain,
                        (false, true) => Vote::Quota,
                        (false, false) => Vote::Refuse,
                    },
                    when_refused: charging::when_refused(limit, descriptor, settings),
                    debt_ceiling: charging::debt_ceiling(limit, size, &shape),
                    arrears: 0,
                    outcome: Outcome::default(),
                };
                self.push(op, limit, size);
                if let Some(key) = address_key {
                    self.push(Op { key, if_in_use: true, ..op }, limit, size);
                }
                if let Some(place) = limit.controller {
                    let billed = descriptor.cost.is_some() && op.when_refused != WhenRefused::Free;
                    let weight = limit.window.rate_of(size);
                    self.control(op, weight, &regime.controllers[place], billed);
                }
            }
        }
        // A shadowed quota is never over, so the quotas can never all be.
        if quota_is_shadowed {
            let quotas = self.ops.iter_mut().filter(|op| op.vote == Vote::Quota);
            quotas.for_each(|op| op.vote = Vote::Abstain);
        }
    }

    #[inline(always)]
    fn push(&mut self, mut op: Op<'a>, limit: &'a Limit, size: u64) {
        // A cost of 0 asks whether anything is left. envoyproxy/ratelimit asks only about debt.
        if op.cost == 0 && op.action == Action::Charge && (!limit.plain || size == 0) {
            (op.action, op.cost) = (Action::Look, 1);
        }
        // A block records no cost, so a refund could only take earlier hits.
        if size == 0 && op.action == Action::Refund {
            op.cost = 0;
        }
        self.ops.push(op);
        self.purposes.push(Purpose::Limit { limit, size });
    }

    /// For each descriptor, the operation that binds it. A controller's counts only when it refuses.
    pub fn bindings(&self) -> impl Iterator<Item = Option<(&Op<'a>, &Purpose<'a>)>> {
        let mut all = self.ops.iter().zip(&self.purposes).peekable();
        (0..self.matches.len() as u16).map(move |index| {
            let own = std::iter::from_fn(|| all.next_if(|(op, _)| op.descriptor == index));
            let shown = own.filter(|(op, purpose)| {
                op.outcome.over || matches!(purpose, Purpose::Limit { .. })
            });
            shown.reduce(
                |tightest, next| if slack(next.0) < slack(tightest.0) { next } else { tightest },
            )
        })
    }

    fn replaced_names(&self) -> Option<HashSet<&'a str>> {
        let rules = self.matches.iter().filter_map(|matched| matched.rule);
        let mut names = rules.flat_map(|rule| &rule.replaces).map(|name| &**name).peekable();
        names.peek().is_some().then(|| names.collect())
    }
}

/// A limit's counter and its size. An address that is counted with its network may still have a count
/// of its own, which binds it too until that has run out; with an override, it has only that.
#[inline(always)]
fn counters(
    matched: &Match,
    limit: &Limit,
    regime: &Regime,
    clock: &dyn Clock,
) -> (Key, Option<Key>, u64) {
    let size = |key| matched.rule.and_then(|_| regime.overrides.size(key, clock));
    let (key, address_key) =
        (matched.key.with(limit.tag), matched.address_key.map(|it| it.with(limit.tag)));
    match address_key.and_then(|key| Some((key, size(key)?))) {
        Some((key, size)) => (key, None, size),
        None => (key, address_key, size(key).unwrap_or(limit.size)),
    }
}

/// The limit with the least slack binds: the one that is over for longest, else the one with the
/// fewest hits left, and of those the one that takes longest to recover.
fn slack(op: &Op) -> impl Ord + use<> {
    (
        Reverse(op.outcome.over.then_some(op.outcome.ready_in)),
        op.remaining(),
        Reverse(op.outcome.reset_in),
    )
}
