//! Control laws: readings in, a rate out. They read no clock and do no I/O.

mod probe;
mod step;
mod utilization;

use self::probe::{Probe, Strain};
use self::{step::Step, utilization::Utilization};
use super::{LawSpec, Signal, Spec, reporters::MedianReading};
use crate::time::Period;

/// A few timeouts happen at any load.
const TOLERATED_OVERLOAD: f64 = 0.05;

pub(super) enum Law {
    Utilization(Utilization),
    Probe {
        probe: Probe,
        signal: Signal,
        target: f64,
    },
    Step(Step),
    /// The `max_rate` of `in_flight`.
    Fixed(f64),
}

/// What happened since the last tick.
pub(super) struct Second {
    pub elapsed: Period,
    /// As a rate.
    pub admitted: f64,
    pub median: Option<MedianReading>,
    pub silent: bool,
}

impl Law {
    pub fn new(spec: &Spec, rate: f64) -> Self {
        let (signal, target) = spec.signal.unwrap_or((Signal::Utilization, 1.0));
        match (spec.law, signal) {
            (_, Signal::InFlight) => Self::Fixed(spec.max_rate),
            (LawSpec::Step { size, interval }, _) => Self::Step(Step::new(size, interval, target)),
            (_, Signal::Utilization) => {
                Self::Utilization(Utilization::new(target, spec.min_rate, spec.max_rate))
            }
            _ => Self::Probe {
                probe: Probe::new(spec.min_rate, spec.max_rate, rate),
                signal,
                target,
            },
        }
    }

    /// The rate to follow `rate`. Without a fresh reading it holds: going back to the maximum would
    /// flood the backend, and falling to the minimum would starve it.
    pub fn next(&mut self, rate: f64, second: &Second) -> f64 {
        let fresh = second.median.filter(|median| median.fresh).map(|median| median.reading);
        let (advice, sustainable) = match self {
            Self::Fixed(rate) => return *rate,
            Self::Step(step) => {
                return step.next(rate, second.elapsed, second.median.map(|it| it.reading));
            }
            Self::Utilization(law) => {
                law.advance(second.admitted);
                (fresh.map(|reading| law.observe(reading.value)), law.sustainable())
            }
            Self::Probe { probe, signal, target } => {
                probe.advance(second.admitted);
                let strain = fresh.map(|reading| {
                    let (latency, failed, tolerated) = match signal {
                        Signal::Latency => (reading.value, reading.overloaded, TOLERATED_OVERLOAD),
                        _ => (0.0, reading.value, *target),
                    };
                    Strain {
                        ratio: reading.value / *target,
                        latency,
                        failed: if failed > tolerated { failed } else { 0.0 },
                    }
                });
                (strain.map(|strain| probe.observe(strain)), probe.sustainable())
            }
        };
        // Reports that stop while a queue is being drained must not leave the rate near zero.
        advice.unwrap_or(if second.silent { rate.max(sustainable / 2.0) } else { rate })
    }
}
