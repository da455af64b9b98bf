//! The default law. It reads its signal for what it says of the backend's capacity.
//!
//! A backend with too much work either queues it or rejects it. Latency and errors can show both, so
//! each sets a bound on the rate, and the lower one applies.

use super::{Second, Span, failures::Failures, latency::Latency, utilization::Utilization};
use crate::control::{Signal, Spec, report::Reading};

/// Under `latency`, this part of the requests may be rejected.
const TOLERATED_FAILURES: f64 = 0.05;
/// Under `error_rate`, timeouts stand in for latency. This is its target, in seconds.
const NOMINAL_LATENCY: f64 = 1.0;
/// A reported error rate above this is taken for timeouts: a backend that rejects still serves some.
const COLLAPSED: f64 = 0.9;
/// A report describes the second before it, waits to be read, and a cut takes a second to bite.
const REPORT_LAG: f64 = 3.0;
/// In silence, a cut rate grows by this factor each second, or each latency if that is longer.
const SILENT_GROWTH: f64 = 1.2;
/// Samples are not missing until so many hits have brought none.
const UNANSWERED_HITS: f64 = 3.0;

pub struct Capacity {
    bounds: Bounds,
    unreported: Span,
    latest: Reading,
    /// The rate and the latency when the backend was last well.
    pub healthy: (f64, f64),
}

enum Bounds {
    Latency(Latency, Failures),
    ErrorRate(Latency, Failures),
    Utilization(Utilization),
}

impl Capacity {
    pub fn new(spec: &Spec, signal: Signal, target: f64, rate: f64) -> Self {
        let rates = (spec.min_rate, spec.max_rate);
        let bounds = match signal {
            Signal::Latency => Bounds::Latency(
                Latency::new(target, rate, rates),
                Failures::new(TOLERATED_FAILURES, rate, rates),
            ),
            Signal::ErrorRate => Bounds::ErrorRate(
                Latency::new(NOMINAL_LATENCY, rate, rates),
                Failures::new(target, rate, rates),
            ),
            _ => Bounds::Utilization(Utilization::new(target, rate, rates)),
        };
        let (unreported, latest) = Default::default();
        Self { bounds, unreported, latest, healthy: (rate, 0.0) }
    }

    pub fn next(&mut self, rate: f64, second: &Second) -> f64 {
        let seconds = second.elapsed.as_secs_f64();
        self.unreported.seconds += seconds;
        self.unreported.admitted += second.admitted;
        if let Bounds::Utilization(law) = &mut self.bounds {
            law.advance(second.admitted / seconds);
        }
        match second.median.filter(|median| median.fresh) {
            Some(median) => self.observe(rate, median.reading),
            None if second.silent => self.undo_cut(rate, seconds),
            None => rate,
        }
    }

    fn observe(&mut self, rate: f64, reading: Reading) -> f64 {
        let span = std::mem::take(&mut self.unreported);
        let requests = reading.samples.unwrap_or(span.admitted.max(1.0));
        let Reading { value, overloaded, abandoned, latency, .. } = reading;
        let (next, is_well) = match &mut self.bounds {
            Bounds::Latency(queue, failures) => {
                queue.may_be_capped = reading.samples.is_none();
                let next = queue.next(span, requests, value, abandoned);
                let next = next.min(failures.next(span, requests, overloaded, latency));
                (next, queue.is_well() && failures.is_well())
            }
            Bounds::ErrorRate(queue, failures) => {
                let is_collapsed = reading.samples.is_none() && value > COLLAPSED;
                let abandoned = if is_collapsed { value } else { abandoned };
                let next = queue.next(span, requests, 5.0 * abandoned * NOMINAL_LATENCY, abandoned);
                let failed = (value - abandoned).max(0.0);
                failures.lag = if reading.samples.is_none() { REPORT_LAG } else { 0.0 };
                let next = next.min(failures.next(span, requests, failed, latency));
                (next, queue.is_well() && failures.is_well())
            }
            Bounds::Utilization(law) => (law.next(span, value), law.is_well()),
        };
        self.latest = reading;
        if is_well {
            self.healthy = (rate.min(next), latency);
        }
        next
    }

    /// Going back at once would flood the backend, and holding a cut would starve it.
    fn undo_cut(&self, rate: f64, seconds: f64) -> f64 {
        if self.latest.samples.is_some() && self.unreported.admitted < UNANSWERED_HITS {
            return rate;
        }
        let (healthy, latency) = self.healthy;
        (rate * SILENT_GROWTH.powf(seconds / latency.max(1.0))).min(healthy).max(rate)
    }
}
