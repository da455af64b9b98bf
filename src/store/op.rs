use super::{Key, Owner, Shape};
use crate::time::{Period, UnixTime};

/// What one limit of a call asks of one counter, with room for the store's answer. The
/// store does not look at `P`, which is the planner's note of what it is for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Op<'a, P = ()> {
    pub purpose: P,
    pub key: Key,
    pub owner: Owner,
    pub shape: Shape<'a>,
    pub action: Action,
    pub cost: u64,
    /// On a counter that is empty, it is only a look that costs nothing.
    pub if_in_use: bool,
    /// The place of its descriptor in the call. The operations of a descriptor are adjacent.
    pub descriptor: u16,
    pub vote: Vote,
    pub when_refused: WhenRefused,
    /// What to answer if a shared store does not. With none, the failure is reported.
    pub on_failure: Option<OnStoreFailure>,
    /// A cost that does not fit is charged only while the counter is below this.
    pub debt_ceiling: u64,
    /// Hits from a time when the store was away, to record before anything is judged.
    pub arrears: u64,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Charge,
    /// Is judged as a charge, but never recorded.
    Look,
    /// Always happens, and before the call's charges are judged.
    Refund,
    /// Empties the counter.
    Clear,
    /// Takes the cost out of the entry that expires then. A lease that was not there is over.
    Release {
        expires: UnixTime,
    },
    /// Takes out a lease that may have been granted, whenever it expires.
    Cancel,
}

/// What it means for the call when the cost does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vote {
    Refuse,
    /// The call is refused once every descriptor that votes this way is over.
    Quota,
    Abstain,
}

/// Whether a refused call is charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhenRefused {
    Free,
    IfOver,
    Always,
}

/// What a limit answers while Redis does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "server", derive(clap::ValueEnum))]
pub enum OnStoreFailure {
    /// Keep limiting from memory, from what this replica last knew
    #[default]
    Local,
    /// Admit
    Allow,
    /// Refuse
    Deny,
}

/// Where a counter stands after the call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outcome {
    /// The cost did not fit.
    pub over: bool,
    /// In whole hits, rounded up.
    pub used: u64,
    /// Until the counter is empty, or its newest count starts to fade.
    pub reset_in: Period,
    /// Until the same cost would fit, or [`Period::NEVER`]; set when it was over or the call was refused.
    pub ready_in: Period,
    /// Until a meter has drained what it held before this cost, or a released lease would have expired.
    pub turn_in: Period,
    /// When the entry that it was charged to expires, if that can be taken out again.
    pub expires: Option<UnixTime>,
    /// The answer is not the shared store's, which may yet record the cost for good, or has yet to hear of a release.
    pub in_doubt: bool,
}

impl<'a> Op<'a> {
    /// An operation that has no say in a call.
    pub fn new(key: Key, shape: Shape<'a>, action: Action, cost: u64) -> Self {
        let (vote, when_refused, outcome) = (Vote::Abstain, WhenRefused::Free, Outcome::default());
        Self {
            purpose: (),
            key,
            owner: Owner::UNKNOWN,
            shape,
            action,
            cost,
            if_in_use: false,
            descriptor: 0,
            vote,
            when_refused,
            on_failure: Some(OnStoreFailure::Local),
            debt_ceiling: 0,
            arrears: 0,
            outcome,
        }
    }
}

impl<P> Op<'_, P> {
    /// What takes back the lease that it asks for, if it asks for one.
    pub fn cancellation(&self) -> Option<Op<'static>> {
        let Shape::Leases(shape) = self.shape else { return None };
        (self.action == Action::Charge && self.cost > 0)
            .then(|| Op::new(self.key, Shape::Leases(shape), Action::Cancel, self.cost))
    }

    /// A copy that can outlive its call, if it releases a lease.
    pub fn as_release(&self) -> Option<Op<'static>> {
        let Shape::Leases(shape) = self.shape else { return None };
        matches!(self.action, Action::Release { .. })
            .then(|| Op::new(self.key, Shape::Leases(shape), self.action, self.cost))
    }

    /// The hits that would still fit; none if this cost did not.
    pub fn remaining(&self) -> u64 {
        if self.outcome.over { 0 } else { self.shape.capacity().saturating_sub(self.outcome.used) }
    }

    /// Whether the cost is recorded, once it is judged. `used` is in whole hits, rounded down.
    pub fn charged(&self, refused: bool, used: impl FnOnce() -> u64) -> bool {
        if self.action != Action::Charge {
            false
        } else if self.outcome.over {
            self.when_refused != WhenRefused::Free && used() < self.debt_ceiling
        } else {
            !refused || self.when_refused == WhenRefused::Always
        }
    }
}

/// Whether these judged operations refuse their call.
pub(crate) fn refused<P>(ops: &[Op<P>]) -> bool {
    let mut quotas = ops
        .chunk_by(|a, b| a.descriptor == b.descriptor)
        .filter(|descriptor| descriptor.iter().any(|op| op.vote == Vote::Quota))
        .peekable();
    ops.iter().any(|op| op.outcome.over && op.vote == Vote::Refuse)
        || quotas.peek().is_some() && quotas.all(|quota| quota.iter().any(|op| op.outcome.over))
}
