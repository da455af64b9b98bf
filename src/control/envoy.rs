//! What Envoy says of single requests when they end.

use serde::{Deserialize, Serialize};

use super::{Outcome, Signal, Spec, report::Reading};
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
pub(super) struct Samples {
    count: f64,
    overloaded: f64,
    measured: f64,
    sum: f64,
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
                b"orca" => sample.utilization = Orca::parse(text()?)?.utilization()?,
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

    /// Our own refusals never reached the backend, and a caller that left tells nothing.
    fn is_evidence(&self) -> bool {
        let answered =
            self.latency.is_some() || self.status.is_some_and(|status| !matches!(status, 0 | 429));
        self.flags & RATE_LIMITED_FLAG == 0
            && (self.overloaded() || answered || self.utilization.is_some())
    }
}

impl Samples {
    pub fn add(&mut self, sample: &Sample, spec: &Spec) {
        let Some((signal, target)) = spec.signal.filter(|_| sample.is_evidence()) else { return };
        let overloaded = sample.overloaded();
        let value = match signal {
            Signal::Utilization => overloaded.then_some(1.0).or(sample.utilization),
            // A quick 503 would make the backend look fast.
            Signal::Latency => {
                sample.latency.filter(|_| !overloaded).map(|it| it.min(SLOWEST_SAMPLE * target))
            }
            Signal::InFlight => None,
            Signal::ErrorRate => Some(f64::from(overloaded || sample.status >= Some(500))),
        };
        self.count += f64::from(overloaded || value.is_some());
        self.overloaded += f64::from(overloaded);
        self.measured += f64::from(value.is_some());
        self.sum += value.unwrap_or(0.0);
    }

    pub fn absorb(&mut self, other: &Self) {
        (self.count, self.overloaded) =
            (self.count + other.count, self.overloaded + other.overloaded);
        (self.measured, self.sum) = (self.measured + other.measured, self.sum + other.sum);
    }

    pub fn reading(&self, spec: &Spec) -> Option<Reading> {
        let (_, target) = spec.signal.filter(|_| self.count > 0.0)?;
        let value = if self.measured > 0.0 { self.sum / self.measured } else { 2.0 * target };
        Some(Reading { value, is_load: false, overloaded: self.overloaded / self.count })
    }
}

/// Reads `1.2s` or `173.006ms`; a bare number is milliseconds.
fn latency(text: &str) -> Option<f64> {
    let millis = text.strip_suffix("ms").unwrap_or(text).parse::<f64>().ok();
    millis
        .map(|millis| millis / 1e3)
        .or_else(|| Some(parse_duration(text)?.as_secs_f64()))
        .filter(is_measure)
}

fn is_measure(value: &f64) -> bool {
    value.is_finite() && *value >= 0.0
}

/// The `endpoint-load-metrics` header, in its text or JSON form.
#[derive(Default, Deserialize)]
struct Orca {
    #[serde(alias = "applicationUtilization")]
    application_utilization: Option<f64>,
    #[serde(alias = "cpuUtilization")]
    cpu_utilization: Option<f64>,
}

impl Orca {
    fn parse(header: &str) -> Option<Self> {
        if let Some(json) = header.strip_prefix("JSON ") {
            return serde_json::from_str(json).ok();
        }
        let mut orca = Self::default();
        for metric in header.strip_prefix("TEXT ")?.split(',') {
            let (name, value) = metric.split_once(['=', ':'])?;
            match name.trim() {
                "application_utilization" => {
                    orca.application_utilization = Some(value.trim().parse().ok()?)
                }
                "cpu_utilization" => orca.cpu_utilization = Some(value.trim().parse().ok()?),
                _ => {}
            }
        }
        Some(orca)
    }

    /// The outer option is none for a value that is no measure.
    fn utilization(&self) -> Option<Option<f64>> {
        let value = self.application_utilization.or(self.cpu_utilization);
        value.as_ref().is_none_or(is_measure).then(|| value.map(|value| value.min(1.0)))
    }
}
