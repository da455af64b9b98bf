//! Control laws: readings in, a rate out. They read no clock and do no I/O.

mod capacity;
mod failures;
mod latency;
mod mean;
mod step;
mod utilization;

use self::{capacity::Capacity, step::Step};
use super::{LawSpec, Signal, Spec, reporters::MedianReading};
use crate::time::Period;

pub(super) enum Law {
    Capacity(Box<Capacity>),
    Step(Step),
    /// The `max_rate` of `in_flight`.
    Fixed(f64),
}

/// What happened since the last tick.
pub(super) struct Second {
    pub elapsed: Period,
    /// In hits.
    pub admitted: f64,
    pub median: Option<MedianReading>,
    pub silent: bool,
}

/// The time from one reading to the next.
#[derive(Clone, Copy, Default)]
struct Span {
    seconds: f64,
    /// In hits.
    admitted: f64,
}

impl Law {
    /// A law that starts from `rate`.
    pub fn new(spec: &Spec, rate: f64) -> Self {
        let (signal, target) = spec.signal.unwrap_or((Signal::Utilization, 1.0));
        match (spec.law, signal) {
            (_, Signal::InFlight) => Self::Fixed(spec.max_rate),
            (LawSpec::Step { size, interval }, _) => Self::Step(Step::new(size, interval, target)),
            _ => Self::Capacity(Box::new(Capacity::new(spec, signal, target, rate))),
        }
    }

    /// Takes over where to return to in silence.
    pub fn succeed(&mut self, earlier: &Self) {
        if let (Self::Capacity(law), Self::Capacity(earlier)) = (self, earlier) {
            law.healthy = earlier.healthy;
        }
    }

    /// The rate to follow `rate`.
    pub fn next(&mut self, rate: f64, second: &Second) -> f64 {
        match self {
            Self::Capacity(law) => law.next(rate, second),
            Self::Step(law) => law.next(rate, second.elapsed, second.median.map(|it| it.reading)),
            Self::Fixed(rate) => *rate,
        }
    }
}
