//! From a call to the operations that it asks of the store.

mod control;
mod in_flight;
mod leases;

pub(crate) use leases::Blocked;

use std::cmp::Reverse;
use std::time::Duration;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::{Settings, active::ActivePolicy, charging, lease::RequestId, matches::Matches};
use crate::call::Call;
use crate::control::{Controller, Priority};
use crate::policy::{Domain, Limit, Match};
use crate::store::{Action, Key, Op, Outcome, Vote, WhenRefused};
use crate::time::{Clock, Period};

/// What a call asks of the store.
pub(crate) struct Plan<'a> {
    pub ops: SmallVec<PlannedOp<'a>, 4>,
    /// The call may wait, so a refusal charges nothing: it will be judged again.
    pub(super) tentative: bool,
    /// One of its limits has a controller that bounds the requests in flight.
    pub is_bounded: bool,
    /// What those controllers count it as.
    pub(super) requests: Vec<RequestId>,
    pub(super) active: &'a ActivePolicy,
    pub(super) domain: Option<&'a Domain>,
    /// One for each descriptor.
    pub(super) matches: &'a [Match<'a>],
    requested: &'a [Limit],
}

pub(super) type PlannedOp<'a> = Op<'a, Purpose<'a>>;

/// Why a call is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It may wait for a lease, behind those who do already.
    Arriving,
    /// It has waited, and nobody is ahead.
    AtFront,
    /// It cannot wait, or not any longer.
    Final,
    /// An operator looks at its counters, or clears them.
    Inspect(Action),
}

/// What an operation enforces.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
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
        priority: Priority,
    },
    Total {
        controller: &'a Controller,
        rate: f64,
    },
    /// A refusal by a controller that has too many requests under way. No store sees it.
    InFlight {
        controller: &'a Controller,
        limit: u64,
    },
}

impl Purpose<'_> {
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Limit { limit, .. } if limit.plain)
    }
}

impl<'a> Plan<'a> {
    /// A plan with no operations yet. They are listed in place, since it is large.
    #[inline(always)]
    pub fn new(Matches { active, domain, each, requested }: &'a Matches<'_>) -> Self {
        Self {
            ops: SmallVec::new(),
            tentative: false,
            is_bounded: false,
            requests: Vec::new(),
            active,
            domain: *domain,
            matches: each,
            requested,
        }
    }

    /// Lists one operation for each limit that matched and was not replaced.
    #[inline(always)]
    pub(super) fn list_ops(
        &mut self,
        call: &Call,
        max_hold: Option<Duration>,
        settings: &Settings,
        clock: &dyn Clock,
    ) {
        let (active, replaced) = (self.active, self.replaced_names());
        let is_replaced = |limit: &Limit| {
            replaced
                .as_ref()
                .zip(limit.name.as_deref())
                .is_some_and(|(names, name)| names.contains(name))
        };
        let (mut requested, mut quota_is_shadowed) = (self.requested.chunks(1), false);
        for (index, descriptor) in (0..).zip(&call.descriptors) {
            let matched = self.matches[usize::from(index)];
            let limits = match matched.rule {
                Some(rule) => &rule.limits,
                None => descriptor.own_limit().and_then(|_| requested.next()).unwrap_or_default(),
            };
            for limit in limits.iter().filter(|limit| !is_replaced(limit)) {
                let in_quota = settings.in_quota(&matched) && !descriptor.refund;
                quota_is_shadowed |= in_quota && matched.shadowed();
                let (key, address_key, size) = counters(&matched, limit, active, clock);
                let cost = descriptor.cost.unwrap_or(call.cost);
                let max_hold = max_hold.filter(|_| cost > 0).map(Period::from);
                let shape = limit.algorithm.shape(size, limit.size, limit.window, max_hold);
                let op = Op {
                    purpose: Purpose::Limit { limit, size },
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
                    on_failure: Some(charging::on_store_failure(limit, size, settings)),
                    debt_ceiling: charging::debt_ceiling(limit, size, &shape),
                    arrears: 0,
                    outcome: Outcome::default(),
                };
                self.push(op, limit, size);
                if let Some(key) = address_key {
                    self.push(Op { key, if_in_use: true, ..op }, limit, size);
                }
                if let Some(controller) = limit.controller.map(|place| &*active.controllers[place])
                {
                    self.is_bounded |= controller.in_flight.is_some();
                    if controller.spec.bounds_rate() {
                        let billed =
                            descriptor.cost.is_some() && op.when_refused != WhenRefused::Free;
                        let weight = limit.window.rate_of(size);
                        self.control(op, weight, limit.priority, controller, billed);
                    }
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
    fn push(&mut self, mut op: PlannedOp<'a>, limit: &Limit, size: u64) {
        // A cost of 0 asks whether anything is left. envoyproxy/ratelimit asks only about debt.
        if op.cost == 0 && op.action == Action::Charge && (!limit.plain || size == 0) {
            (op.action, op.cost) = (Action::Look, 1);
        }
        // A block records no cost, so a refund could only take earlier hits.
        if size == 0 && op.action == Action::Refund {
            op.cost = 0;
        }
        self.ops.push(op);
    }

    /// Turns every operation into a look or a clearing.
    pub(super) fn only(&mut self, action: Action) {
        for op in &mut self.ops {
            op.on_failure = None;
            (op.action, op.cost) = match (op.purpose, op.action) {
                // A controller's total belongs to all keys.
                (Purpose::Total { .. }, _) => (Action::Look, op.cost),
                (_, Action::Refund) => (action, 0),
                _ => (action, op.cost),
            };
        }
    }

    /// For each descriptor, the operation that binds it. A controller's counts only when it refuses.
    pub(super) fn bindings(&self) -> impl Iterator<Item = Option<&PlannedOp<'a>>> {
        let mut all = self.ops.iter().peekable();
        (0..self.matches.len() as u16).map(move |index| {
            let own = std::iter::from_fn(|| all.next_if(|op| op.descriptor == index));
            let shown =
                own.filter(|op| op.outcome.over || matches!(op.purpose, Purpose::Limit { .. }));
            shown.reduce(
                |tightest, next| if slack(next) < slack(tightest) { next } else { tightest },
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
    active: &ActivePolicy,
    clock: &dyn Clock,
) -> (Key, Option<Key>, u64) {
    let size = |key| matched.rule.and_then(|_| active.overrides.size(key, clock));
    let (key, address_key) =
        (matched.key.with(limit.tag), matched.address_key.map(|it| it.with(limit.tag)));
    match address_key.and_then(|key| Some((key, size(key)?))) {
        Some((key, size)) => (key, None, size),
        None => (key, address_key, size(key).unwrap_or(limit.size)),
    }
}

/// The limit with the least slack binds: the one that is over for longest, else the one with the
/// fewest hits left, and of those the one that takes longest to recover.
fn slack(op: &PlannedOp) -> impl Ord + use<> {
    (
        Reverse(op.outcome.over.then_some(op.outcome.ready_in)),
        op.remaining(),
        Reverse(op.outcome.reset_in),
    )
}
