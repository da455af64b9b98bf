//! A load report, as an application sends it.

use super::{LawSpec, Signal, Spec};

/// A longer latency says nothing more.
pub(super) const MAX_LATENCY_SECONDS: f64 = 60.0;

/// A backend's load over the last second or so. A controller reads the field that it steers by.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// From 0 to 1; more counts as 1.
    pub utilization: Option<f64>,
    /// The mean latency, in milliseconds.
    pub latency_ms: Option<f64>,
    /// The part of the requests that failed, from 0 to 1.
    pub error_rate: Option<f64>,
    /// For the step law: a number to compare with the current rate.
    pub load: Option<f64>,
}

/// Why a report was refused. It did not move the rate.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum InvalidReport {
    #[error("the domain {domain:?} has no controller {controller:?}")]
    UnknownController { domain: String, controller: String },
    #[error("{field} must be a finite number that is not negative, but it is {value}")]
    NotAMeasure { field: &'static str, value: f64 },
    #[error("error_rate must be at most 1, but it is {0}")]
    ErrorRateAboveOne(f64),
    #[error("this controller needs {0}, and the report has none")]
    Missing(&'static str),
    #[error("this controller steers by the requests in flight, and takes no reports")]
    NotWanted,
    #[error("the reporter's name is longer than {0} bytes")]
    LongName(usize),
    #[error("the controller already has {0} reporters")]
    TooManyReporters(usize),
}

/// One reporter's view of the backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Reading {
    /// The controller's signal, or a `load`.
    pub value: f64,
    pub is_load: bool,
    /// The part of the requests that were turned away, which have no latency.
    pub overloaded: f64,
    /// The part that timed out, or whose clients left.
    pub abandoned: f64,
    /// Of those that were answered, in seconds; 0 if unknown.
    pub latency: f64,
    /// How many requests it describes, if it comes from Envoy's samples.
    pub samples: Option<f64>,
}

impl Load {
    pub(super) fn reading(&self, spec: &Spec) -> Result<Reading, InvalidReport> {
        if spec.bounds_in_flight() {
            return Err(InvalidReport::NotWanted);
        }
        let Self { utilization, latency_ms, error_rate, load } = *self;
        let fields = [
            ("utilization", utilization),
            ("latency_ms", latency_ms),
            ("error_rate", error_rate),
            ("load", load),
        ];
        for (field, value) in fields {
            if let Some(value) = value.filter(|value| !value.is_finite() || *value < 0.0) {
                return Err(InvalidReport::NotAMeasure { field, value });
            }
        }
        if let Some(rate) = error_rate.filter(|rate| *rate > 1.0) {
            return Err(InvalidReport::ErrorRateAboveOne(rate));
        }
        let signal = spec
            .signal
            .map(|(signal, _)| signal)
            .filter(|_| spec.law == LawSpec::Capacity || load.is_none());
        let (field, value) = match signal {
            Some(Signal::Utilization) => ("utilization", utilization.map(|it| it.min(1.0))),
            Some(Signal::Latency) => {
                ("latency_ms", latency_ms.map(|it| (it / 1e3).min(MAX_LATENCY_SECONDS)))
            }
            Some(Signal::ErrorRate) => ("error_rate", error_rate),
            Some(Signal::InFlight) | None => ("load", load),
        };
        Ok(Reading {
            value: value.ok_or(InvalidReport::Missing(field))?,
            is_load: signal.is_none(),
            latency: latency_ms.map_or(0.0, |it| (it / 1e3).min(MAX_LATENCY_SECONDS)),
            ..Reading::default()
        })
    }
}
