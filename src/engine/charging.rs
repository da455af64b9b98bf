//! What a refused call is charged.

use crate::call::Descriptor;
use crate::policy::{Charge, Limit, Match};
use crate::store::{OnStoreFailure, Shape, WhenRefused};

/// What applies to every rule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Count and report as usual, but admit every call at once.
    pub shadow_mode: bool,
    /// Treat every rule as if it had `quota_mode`.
    pub quota_mode: bool,
    /// What limits without a `charge` key do with refused calls.
    pub refused_calls: RefusedCalls,
    /// The most bytes that counters may take: 256 MiB unless set, and at least 1 MiB.
    pub max_memory: usize,
    /// What limits without an `on_store_failure` key answer while a shared store does not.
    pub on_store_failure: OnStoreFailure,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            shadow_mode: false,
            quota_mode: false,
            refused_calls: RefusedCalls::default(),
            max_memory: 256 << 20,
            on_store_failure: OnStoreFailure::Local,
        }
    }
}

impl Settings {
    pub(super) fn in_quota(&self, matched: &Match) -> bool {
        self.quota_mode || matched.rule.is_some_and(|rule| rule.quota)
    }
}

/// Which limits a refused call is charged to. A plain limit that is over counts it in every case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RefusedCalls {
    /// Those whose descriptor states its own cost, which is how Envoy bills for finished work.
    #[default]
    ChargeBills,
    /// Those whose descriptor states its own cost, if they are over.
    ChargeBillsIfOver,
    /// All of them.
    ChargeAll,
}

pub(super) fn when_refused(
    limit: &Limit,
    descriptor: &Descriptor,
    settings: &Settings,
) -> WhenRefused {
    let bill = descriptor.cost.is_some() && limit.algorithm.takes_debt();
    match (limit.charge, settings.refused_calls) {
        // A refused caller is told of no lease, and so could never release one.
        _ if limit.algorithm.grants_leases() => WhenRefused::Free,
        (Some(Charge::Admitted), _) => WhenRefused::Free,
        (Some(Charge::Always), _) | (None, RefusedCalls::ChargeAll) => WhenRefused::Always,
        (None, RefusedCalls::ChargeBills) if bill => WhenRefused::Always,
        _ if bill || limit.plain => WhenRefused::IfOver,
        _ => WhenRefused::Free,
    }
}

/// The count at which a limit takes no more debt. A limit of 0 needs no counter, and so has none.
pub(super) fn debt_ceiling(limit: &Limit, size: u64, shape: &Shape) -> u64 {
    if size == 0 || !limit.algorithm.takes_debt() {
        0
    } else if limit.names_algorithm {
        shape.capacity() + size
    } else {
        u64::MAX
    }
}

pub(super) fn on_store_failure(limit: &Limit, size: u64, settings: &Settings) -> OnStoreFailure {
    match limit.on_store_failure.unwrap_or(settings.on_store_failure) {
        // It refuses either way, and the store's return will not change that.
        OnStoreFailure::Deny if size == 0 => OnStoreFailure::Local,
        answer => answer,
    }
}
