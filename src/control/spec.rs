use std::sync::Arc;

use crate::store::Key;
use crate::time::Period;

/// A controller as the policy states it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spec {
    pub domain: Arc<str>,
    pub name: Arc<str>,
    /// What it steers by, with the target; a latency is in seconds. The step law needs none.
    pub signal: Option<(Signal, f64)>,
    pub min_rate: f64,
    pub max_rate: f64,
    pub law: LawSpec,
    /// Sets its meters apart from all other counters.
    pub tag: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Utilization,
    Latency,
    ErrorRate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LawSpec {
    Capacity,
    Step { size: f64, interval: Period },
}

impl Spec {
    pub(super) fn clamp(&self, rate: f64) -> f64 {
        rate.max(self.min_rate).min(self.max_rate)
    }

    /// How often the rate is updated.
    pub(super) fn period(&self) -> Period {
        match self.law {
            LawSpec::Capacity => Period::SECOND,
            LawSpec::Step { interval, .. } => interval.clamp(Period::SECOND / 10, Period::SECOND),
        }
    }
}

impl Signal {
    pub const NAMED: [(&str, Self); 3] = [
        ("utilization", Self::Utilization),
        ("latency", Self::Latency),
        ("error_rate", Self::ErrorRate),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}
