//! Instants, lengths of time, clocks, units and calendars.

mod calendar;
mod clock;
mod period;
mod unit;
mod unix_time;

pub(crate) use calendar::Calendar;
pub(crate) use clock::ClockExt;
pub use clock::{Clock, ManualClock, SystemClock};
pub(crate) use period::Period;
pub use unit::Unit;
pub(crate) use unix_time::UnixTime;

use std::time::Duration;

/// Microseconds since the Unix epoch, as a [`Clock`] tells them.
pub type Micros = u64;

/// The longest window: a century, which keeps all arithmetic on times far from overflow.
pub(crate) const MAX_WINDOW: Period = Unit::Year.length().saturating_mul(100);

/// `duration`, made longer or shorter by up to this `part` of it, so that peers drift apart.
pub(crate) fn jitter(duration: Duration, part: f64) -> Duration {
    duration.mul_f64(1.0 + part * (2.0 * fastrand::f64() - 1.0))
}

/// Reads a duration such as `500ms`, `90s`, `1h30m` or `30d`. A day is 24 hours.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.trim().parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Rounded up, because Envoy rounds down and a caller would come back too soon.
pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs() + u64::from(duration.subsec_nanos() > 0)
}

/// Does `work` for ever, with a pause before each time.
#[cfg(feature = "tokio")]
pub(crate) async fn regularly<F: Future>(pause: Duration, work: impl Fn() -> F) {
    loop {
        tokio::time::sleep(pause).await;
        work().await;
    }
}
