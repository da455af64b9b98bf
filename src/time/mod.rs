//! Clocks, units of time and calendars.

mod calendar;
mod clock;
mod unit;

pub(crate) use calendar::Calendar;
pub use clock::{Clock, ManualClock, SystemClock};
pub use unit::Unit;

use std::time::Duration;

/// Microseconds: a length of time, or an instant counted from the Unix epoch.
pub type Micros = u64;

pub(crate) const MILLISECOND: Micros = 1_000;
pub(crate) const SECOND: Micros = 1_000_000;

/// The longest window: a century, which keeps all arithmetic on times far from overflow.
pub(crate) const MAX_WINDOW: Micros = 100 * Unit::Year.length();

pub(crate) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

/// `duration`, made longer or shorter by up to this `part` of it, so that peers drift apart.
pub(crate) fn jitter(duration: Duration, part: f64) -> Duration {
    duration.mul_f64(1.0 + part * (2.0 * fastrand::f64() - 1.0))
}

/// Reads a duration such as `500ms`, `90s`, `1h30m` or `30d`. A day is 24 hours.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.trim().parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}
