//! `signal: in_flight`: a bound on the requests under way, which is learnt from how they end.
//!
//! Times are in seconds here, since all that is done with them is statistics.

mod base;
mod bursts;
mod cohort;
mod fairness;
mod law;
mod patience;
mod probe;
mod requests;
mod round;
mod startup;
mod tiers;
mod typical;
mod window;

use serde::Serialize;

use self::fairness::Fairness;
use self::window::{Arrival, Window};
use super::{ControllerStatus, Outcome, Priority};
use crate::store::Key;
use crate::time::{Period, UnixTime};

/// With no end heard of for this many seconds, and typical latencies, releases have stopped coming.
const SILENCE_SECONDS: f64 = 2.0;
const SILENCE_LATENCIES: f64 = 6.0;
/// The same before the first answer, when the backend may just be slow.
const FIRST_SILENCE_SECONDS: f64 = 5.0;
/// The silence is counted from this admission after the last end, so one lost release starts none.
const UNANSWERED: u64 = 4;

/// One replica's bound on the requests that it has admitted.
pub(crate) struct InFlight {
    window: Window,
    fairness: Fairness,
    min_rate: f64,
    /// When `min_rate` next admits a request.
    owed: f64,
    /// The admissions since the last end, and when there had been `UNANSWERED`.
    unanswered: (u64, f64),
    /// The first request that was admitted in this silence.
    silent_from: Option<u64>,
    /// The Unix time from which seconds are counted. It is a round number, for probes' schedules.
    origin: UnixTime,
    counts: Counts,
}

/// What has happened since the last status.
#[derive(Default)]
struct Counts {
    arrived: f64,
    admitted: f64,
    ended: f64,
    abandoned: f64,
    failed: f64,
}

/// Where a controller with `signal: in_flight` stands, on this replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InFlightStatus {
    /// The requests that it takes to be under way.
    pub count: u64,
    /// The most that it allows.
    pub limit: u64,
    /// Its estimate of the mean latency without a queue, in seconds.
    pub base_latency: Option<f64>,
    /// The part of the requests that ended in the last second that were abandoned.
    pub abandoned: f64,
    /// The part that failed.
    pub failed: f64,
}

impl InFlight {
    pub fn new(now: UnixTime) -> Self {
        let origin = UnixTime::from_micros(now.as_micros() - now.as_micros() % (1_000_000 << 16));
        Self {
            // Numbers that start from the time are not those of an earlier controller of this name.
            window: Window::new(now.since(origin).as_secs_f64(), now.as_micros() << 8),
            fairness: Fairness::default(),
            min_rate: 0.0,
            owed: 0.0,
            unanswered: (0, 0.0),
            silent_from: None,
            origin,
            counts: Counts::default(),
        }
    }

    pub fn set_bounds(&mut self, min_rate: f64, target: Option<f64>) {
        (self.min_rate, self.window.law.target) = (min_rate, target);
    }

    /// Returns the request's number, unless it is refused. `weight` is the rate of its key's own limit.
    pub fn admit(
        &mut self,
        key: Key,
        weight: f64,
        priority: Priority,
        now: UnixTime,
    ) -> Option<u64> {
        let now = self.seconds(now);
        if self.is_silent_at(now) {
            self.silent_from.get_or_insert(self.window.requests.next_number());
        }
        let is_owed = self.min_rate > 0.0 && now >= self.owed;
        let (favour, is_exempt) =
            (self.fairness.favour(key, priority), is_owed || self.silent_from.is_some());
        self.counts.arrived += 1.0;
        let number = self.window.admit(Arrival { priority, favour, is_exempt }, now)?;
        self.counts.admitted += 1.0;
        self.fairness.note_admission(key, weight, now);
        if self.min_rate > 0.0 {
            let gap = self.min_rate.recip();
            self.owed = (self.owed + gap).clamp(now - 2.0 * gap, now + 1.0 + gap);
        }
        self.unanswered.0 += 1;
        if self.unanswered.0 == UNANSWERED {
            self.unanswered.1 = now;
        }
        Some(number)
    }

    /// Says whether the request was under way.
    pub fn end(&mut self, number: u64, outcome: Outcome, now: UnixTime) -> bool {
        let now = self.seconds(now);
        if !self.window.end(number, outcome, now) {
            return false;
        }
        self.unanswered.0 = 0;
        // If a late request ends the silence, the releases of the earlier ones were lost.
        if self.silent_from.take().is_some_and(|first| number >= first) {
            let target = self.window.law.target;
            self.window = Window::new(now, self.window.requests.next_number());
            self.window.law.target = target;
        }
        self.counts.ended += 1.0;
        self.counts.abandoned += f64::from(outcome == Outcome::Abandoned);
        self.counts.failed += f64::from(outcome == Outcome::Failed);
        true
    }

    /// Takes back a request that never went to the backend.
    pub fn withdraw(&mut self, number: u64, now: UnixTime) -> bool {
        self.unanswered.0 = self.unanswered.0.saturating_sub(1);
        self.window.end(number, Outcome::Failed, self.seconds(now))
    }

    /// Releases cannot reach it just now, so the silence need not be waited out.
    pub fn expect_no_ends(&mut self) {
        self.unanswered = (self.unanswered.0.max(UNANSWERED), f64::NEG_INFINITY);
    }

    /// About how long a request takes, once one has been answered.
    pub fn typical_latency(&self) -> Option<Period> {
        let seconds = self.window.requests.typical.get();
        (seconds > 0.0).then(|| Period::from_micros((seconds * 1e6) as u64))
    }

    pub fn limit(&self) -> u64 {
        self.window.limit().ceil() as u64
    }

    pub fn is_idle(&self) -> bool {
        self.window.requests.awaited() == 0.0
    }

    pub(super) fn status(&self) -> InFlightStatus {
        let (counts, base) = (&self.counts, self.window.law.base.seconds);
        InFlightStatus {
            count: self.window.requests.count() as u64,
            limit: self.limit(),
            base_latency: (base > 0.0).then_some(base),
            abandoned: counts.abandoned / counts.ended.max(1.0),
            failed: counts.failed / counts.ended.max(1.0),
        }
    }

    /// Fills in what has happened in the `seconds` since it last did.
    pub(super) fn update(&mut self, status: &mut ControllerStatus, seconds: f64, now: UnixTime) {
        status.in_flight = Some(self.status());
        let Counts { arrived, admitted, .. } = std::mem::take(&mut self.counts);
        (status.demand, status.admitted) = (arrived / seconds, admitted / seconds);
        status.silent = self.is_silent_at(self.seconds(now));
    }

    fn is_silent_at(&self, now: f64) -> bool {
        let longest = match self.window.requests.typical.get() {
            0.0 => FIRST_SILENCE_SECONDS,
            typical => SILENCE_SECONDS.max(SILENCE_LATENCIES * typical),
        };
        self.unanswered.0 >= UNANSWERED && now > self.unanswered.1 + longest
    }

    fn seconds(&self, time: UnixTime) -> f64 {
        time.since(self.origin).as_secs_f64()
    }
}
