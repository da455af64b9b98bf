//! From the store's outcomes to the answer.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::plan::{Plan, PlannedOp, Purpose};
use super::{Settings, Signer};
use crate::algorithm::Wait;
use crate::call::Call;
use crate::policy::{Match, Metadata};
use crate::store::{self, Action, Vote};
use crate::time::{Period, Unit};

/// The answer to a [`Call`](crate::Call).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// The request may pass.
    pub admitted: bool,
    /// For a refused call, how long until the same call would pass. There is none if it never would.
    pub retry_after: Option<Duration>,
    /// How long to wait before acting on an admission, for a leaky bucket with `wait: server`.
    pub hold: Duration,
    /// How much longer still, for a leaky bucket with `wait: caller`.
    pub delay: Option<Duration>,
    /// What frees the call's concurrency limits, and tells its controllers that it has ended: see
    /// [`Engine::release`](crate::Engine::release).
    pub lease: Option<String>,
    /// A limit that is not plain refused, so gRPC replies carry `retry_after`.
    pub(crate) announces_retry: bool,
    statuses: SmallVec<Status, 2>,
    /// The limits of the rules that have several.
    pub(crate) windows: Box<[Window]>,
}

/// What is left of one limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window {
    pub period: (u32, Unit),
    pub limit: u64,
    pub remaining: u64,
}

/// What became of one descriptor.
#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    /// No limit applies.
    Unmatched,
    /// Its rule is `unlimited`.
    Unlimited,
    /// Where it stands against its limit; of several, the one that binds.
    Limited(Standing),
}

/// Where a descriptor stands against a limit, after the call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Standing {
    /// The cost did not fit, and the rule is not in shadow mode.
    pub over: bool,
    /// The limit's `name`, or the controller's when that is what refused.
    pub name: Option<Arc<str>>,
    /// The hits that a window admits.
    pub limit: u64,
    /// The window as a number of units, if it is a whole number of seconds.
    pub period: Option<(u32, Unit)>,
    /// The hits that would still fit; 0 when this cost did not.
    pub remaining: u64,
    /// Until the limit is whole again or, when the cost did not fit, until it would, if ever.
    pub reset_in: Duration,
    /// It is one of the call's quotas.
    pub quota: bool,
    /// The rule's `metadata`.
    pub metadata: Option<Arc<Metadata>>,
    /// Clients may be told of the limit.
    pub(crate) published: bool,
    /// Its windows are calendar months or years, whose lengths vary.
    pub(crate) uneven: bool,
}

impl Decision {
    /// One status for each descriptor, in order.
    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }

    /// Fills in a decision that is still empty.
    #[inline(always)]
    pub(super) fn read(&mut self, plan: &Plan, settings: &Settings, signer: &Signer) {
        self.admitted = !store::refused(&plan.ops);
        for (matched, binding) in plan.matches.iter().zip(plan.bindings()) {
            self.statuses.push(match binding {
                Some(op) => Status::Limited(Standing::of(op, matched, settings)),
                None if matched.rule.is_some_and(|rule| rule.unlimited) => Status::Unlimited,
                None => Status::Unmatched,
            });
        }
        if plan.ops.len() > 1 {
            self.windows = windows(plan, settings);
        }
        if !self.admitted {
            return self.explain_refusal(plan);
        }
        self.lease = signer.grant(&plan.ops, &plan.requests);
        if !settings.shadow_mode {
            self.take_turns(plan);
        }
    }

    /// The refusal of a call that has run out of time to wait.
    pub(crate) fn turned_away(call: &Call) -> Self {
        let statuses = call.descriptors.iter().map(|_| Status::Unmatched).collect();
        Self {
            retry_after: Some(Duration::ZERO),
            announces_retry: true,
            statuses,
            ..Self::default()
        }
    }

    /// Whether the statuses refuse the call, whatever `SHADOW_MODE` made of it.
    pub(super) fn would_refuse(&self) -> bool {
        let standings = || self.statuses.iter().filter_map(Status::standing);
        standings().any(|it| it.over && !it.quota)
            || standings().any(|it| it.over) && standings().all(|it| it.over || !it.quota)
    }

    fn explain_refusal(&mut self, plan: &Plan) {
        let ready_in = |ops: &[PlannedOp], vote| {
            ops.iter().filter(|op| op.vote == vote).map(|op| op.outcome.ready_in).max()
        };
        // Every enforced limit must be ready, but only one of the quotas.
        let descriptors = plan.ops.chunk_by(|a, b| a.descriptor == b.descriptor);
        let first_quota = descriptors.filter_map(|ops| ready_in(ops, Vote::Quota)).min();
        let wait = ready_in(&plan.ops, Vote::Refuse).max(first_quota);
        self.retry_after = wait.filter(|wait| *wait != Period::NEVER).map(Duration::from);
        self.announces_retry = plan
            .ops
            .iter()
            .any(|op| op.outcome.over && op.vote != Vote::Abstain && !op.purpose.is_plain());
    }

    fn take_turns(&mut self, plan: &Plan) {
        let (mut hold, mut delay): (Period, Option<Period>) = (Period::ZERO, None);
        for op in &plan.ops {
            let Purpose::Limit { limit, .. } = op.purpose else { continue };
            let Some(wait) = limit.algorithm.wait() else { continue };
            let queued = op.action == Action::Charge && op.cost > 0 && !op.outcome.over;
            if queued && !plan.matches[usize::from(op.descriptor)].shadowed() {
                match wait {
                    Wait::Server => hold = hold.max(op.outcome.turn_in),
                    Wait::Caller => delay = delay.max(Some(op.outcome.turn_in)),
                }
            }
        }
        self.hold = Duration::from(hold);
        self.delay = delay.map(|delay| Duration::from(delay.saturating_sub(hold)));
    }
}

impl Status {
    /// The standing, if a limit applies.
    pub fn standing(&self) -> Option<&Standing> {
        match self {
            Self::Limited(standing) => Some(standing),
            Self::Unmatched | Self::Unlimited => None,
        }
    }
}

impl Standing {
    fn of(op: &PlannedOp, matched: &Match, settings: &Settings) -> Self {
        let (outcome, purpose) = (&op.outcome, &op.purpose);
        let (name, limit, period) = match *purpose {
            Purpose::Limit { limit, size } => (limit.name.clone(), size, limit.period),
            Purpose::InFlight { controller, limit } => {
                (Some(controller.spec.name.clone()), limit, None)
            }
            Purpose::Share { controller, rate, .. } | Purpose::Total { controller, rate } => {
                let (hits, unit) =
                    if rate < 1.0 { (60.0 * rate, Unit::Minute) } else { (rate, Unit::Second) };
                (Some(controller.spec.name.clone()), hits.round() as u64, Some((1, unit)))
            }
        };
        Self {
            over: outcome.over && !matched.shadowed(),
            name,
            limit,
            period,
            remaining: op.remaining(),
            reset_in: Duration::from(if outcome.over && outcome.ready_in != Period::NEVER {
                outcome.ready_in
            } else {
                outcome.reset_in
            }),
            quota: settings.in_quota(matched),
            metadata: matched.rule.and_then(|rule| rule.metadata.clone()),
            published: published(purpose, matched, settings),
            uneven: matches!(purpose, Purpose::Limit { limit, .. } if limit.algorithm.is_uneven()),
        }
    }
}

fn windows(plan: &Plan, settings: &Settings) -> Box<[Window]> {
    let window = |op: &PlannedOp| {
        let Purpose::Limit { limit, size } = op.purpose else { return None };
        let matched = &plan.matches[usize::from(op.descriptor)];
        let shown = matched.rule?.limits.len() > 1 && published(&op.purpose, matched, settings);
        Some(Window {
            period: limit.period.filter(|_| shown)?,
            limit: size,
            remaining: op.remaining(),
        })
    };
    plan.ops.iter().filter_map(window).collect()
}

/// Clients should not pace themselves by a limit that is not enforced. envoyproxy/ratelimit tells them
/// all the same, and so do plain limits.
fn published(purpose: &Purpose, matched: &Match, settings: &Settings) -> bool {
    purpose.is_plain() || !(settings.shadow_mode || matched.shadowed())
}
