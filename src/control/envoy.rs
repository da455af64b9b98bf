//! What Envoy says of single requests when they end.

use serde::{Deserialize, Serialize};

use super::report::{MAX_LATENCY_SECONDS, Reading};
use super::{Outcome, Signal, Spec, orca::Orca};
use crate::Entry;
use crate::time::parse_duration;

/// Envoy's response flags for: no healthy host, upstream timeout, local reset, remote reset,
/// connection failure, connection termination, and an open circuit breaker.
const OVERLOAD_FLAGS: u64 = 0xfe;
/// Those for a timeout: upstream, of an idle stream, and of either side's longest duration.
const TIMEOUT_FLAGS: u64 = 0x4 | 0x1_0000 | 0x8_0000 | 0x40_0000;
/// Those for a client that closed its connection, or reset its stream.
const CLIENT_LEFT_FLAGS: u64 = 0x4000 | 0x1000_0000;
const RATE_LIMITED_FLAG: u64 = 0x800;

/// A sample counts for at most this many times the target, so one slow download is no overload.
const SLOWEST_SAMPLE: f64 = 30.0;
/// An abandoned request has no latency, and counts for this many times the target.
const ABANDONED_SAMPLE: f64 = 5.0;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Sample {
    /// In seconds.
    latency: Option<f64>,
    status: Option<u16>,
    flags: u64,
    utilization: Option<f64>,
}

/// A second's samples, which count as one reporter.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Samples {
    count: f64,
    overloaded: f64,
    abandoned: f64,
    /// How many have a value of the signal, and their sum.
    measured: f64,
    sum: f64,
    /// How many were answered and have a latency, and their sum.
    timed: f64,
    seconds: f64,
}

impl Sample {
    /// Unknown keys and empty values are passed over; any other unreadable value spoils the sample.
    pub fn parse(entries: &[Entry]) -> Option<Self> {
        let mut sample = Self::default();
        for entry in entries.iter().filter(|entry| !matches!(entry.value, b"" | b"-")) {
            let text = || str::from_utf8(entry.value).ok();
            match entry.key {
                b"latency" => sample.latency = Some(latency(text()?)?),
                b"status" => sample.status = Some(text()?.parse().ok()?),
                b"flags" => sample.flags = text()?.parse().ok()?,
                b"orca" => sample.utilization = Orca::parse(text()?)?.utilization(),
                _ => {}
            }
        }
        Some(sample)
    }

    /// There is none for a request that another limit kept from the backend.
    pub fn outcome(&self) -> Option<Outcome> {
        let is_answered = self.status.is_some_and(|status| status != 0);
        let client_left = self.flags & CLIENT_LEFT_FLAGS != 0 || self.status == Some(0);
        if self.flags & RATE_LIMITED_FLAG != 0 {
            None
        } else if self.flags & TIMEOUT_FLAGS != 0
            || self.status == Some(504)
            || client_left && !is_answered
        {
            Some(Outcome::Abandoned)
        } else if self.overloaded() || matches!(self.status, Some(429 | 500..)) {
            Some(Outcome::Failed)
        } else {
            Some(Outcome::Ok)
        }
    }

    fn overloaded(&self) -> bool {
        self.flags & OVERLOAD_FLAGS != 0 || matches!(self.status, Some(503 | 504))
    }

    fn is_answered(&self) -> bool {
        self.latency.is_some()
            || self.utilization.is_some()
            || self.status.is_some_and(|status| !matches!(status, 0 | 429))
    }
}

impl Samples {
    pub fn add(&mut self, sample: &Sample, spec: &Spec) {
        let (Some((signal, target)), Some(outcome)) = (spec.signal, sample.outcome()) else {
            return;
        };
        // Once a queue is longer than clients' patience, these are the only samples.
        let abandoned = outcome == Outcome::Abandoned;
        let overloaded = sample.overloaded() && !abandoned;
        if !(abandoned || overloaded || sample.is_answered()) {
            return;
        }
        // A quick 503 would make the backend look fast.
        let latency = sample.latency.filter(|_| !overloaded && !abandoned);
        let value = match signal {
            Signal::Utilization if overloaded || abandoned => Some(1.0),
            Signal::Utilization => sample.utilization,
            Signal::Latency if abandoned => Some(ABANDONED_SAMPLE * target),
            Signal::Latency => latency.map(|it| it.min(SLOWEST_SAMPLE * target)),
            Signal::ErrorRate => {
                Some(f64::from(overloaded || abandoned || sample.status >= Some(500)))
            }
            Signal::InFlight => None,
        };
        self.absorb(&Self {
            count: f64::from(overloaded || value.is_some()),
            overloaded: overloaded.into(),
            abandoned: abandoned.into(),
            measured: value.is_some().into(),
            sum: value.unwrap_or(0.0),
            timed: latency.is_some().into(),
            seconds: latency.map_or(0.0, |it| it.min(MAX_LATENCY_SECONDS)),
        });
    }

    pub fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        self.overloaded += other.overloaded;
        self.abandoned += other.abandoned;
        self.measured += other.measured;
        self.sum += other.sum;
        self.timed += other.timed;
        self.seconds += other.seconds;
    }

    pub fn reading(&self, spec: &Spec) -> Option<Reading> {
        let (_, target) = spec.signal.filter(|_| self.count > 0.0)?;
        Some(Reading {
            value: if self.measured > 0.0 { self.sum / self.measured } else { 2.0 * target },
            is_load: false,
            overloaded: self.overloaded / self.count,
            abandoned: self.abandoned / self.count,
            latency: self.seconds / self.timed.max(1.0),
            samples: Some(self.count),
        })
    }
}

/// Reads `1.2s` or `173.006ms`; a bare number is milliseconds.
fn latency(text: &str) -> Option<f64> {
    let millis = text.strip_suffix("ms").unwrap_or(text).parse::<f64>().ok();
    millis
        .map(|millis| millis / 1e3)
        .or_else(|| Some(parse_duration(text)?.as_secs_f64()))
        .filter(|it| it.is_finite() && *it >= 0.0)
}
