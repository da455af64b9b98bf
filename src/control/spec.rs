use std::sync::Arc;

use crate::store::Key;
use crate::time::Period;

/// A controller as the policy states it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spec {
    pub domain: Arc<str>,
    pub name: Arc<str>,
    /// What it steers by, with the target; a latency is in seconds. The step law needs none,
    /// and `in_flight` has an infinite target unless it is given one.
    pub signal: Option<(Signal, f64)>,
    pub min_rate: f64,
    /// It is infinite for `in_flight`, unless it is given.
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
    InFlight,
}

/// Which requests a controller sheds first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    Sheddable,
    #[default]
    Normal,
    Critical,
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

    pub fn bounds_in_flight(&self) -> bool {
        matches!(self.signal, Some((Signal::InFlight, _)))
    }

    /// Whether calls are held to a rate, by meters in the store.
    pub fn bounds_rate(&self) -> bool {
        self.max_rate.is_finite()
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
    pub const NAMED: [(&str, Self); 4] = [
        ("utilization", Self::Utilization),
        ("latency", Self::Latency),
        ("error_rate", Self::ErrorRate),
        ("in_flight", Self::InFlight),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

impl Priority {
    pub const COUNT: usize = 3;
    pub const NAMED: [(&str, Self); Self::COUNT] =
        [("sheddable", Self::Sheddable), ("normal", Self::Normal), ("critical", Self::Critical)];
}
