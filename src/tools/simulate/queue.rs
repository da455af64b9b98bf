//! A backend that serves its queue in order, also for clients that have hung up.

use std::collections::VecDeque;

use crate::time::{Period, UnixTime};
use crate::{Load, Outcome};

/// What a request takes besides its wait in the queue.
const BASE_LATENCY: Period = Period::from_millis(100);
/// When a client hangs up.
const PATIENCE: Period = Period::SECOND;
/// Work that would wait longer, in seconds, is dropped.
const LONGEST_WAIT: f64 = 2.0;

#[derive(Default)]
pub(super) struct Backend {
    /// Requests a second.
    pub capacity: f64,
    /// The requests that their clients waited for, up to the last report.
    pub answered: u64,
    /// The seconds of work that were in the queue at `updated`.
    queued: f64,
    updated: UnixTime,
    /// The seconds of work that it has done since the last report.
    busy: f64,
    /// The requests that no report has covered, with their ends and latencies.
    unreported: VecDeque<(UnixTime, Period, Outcome)>,
}

impl Backend {
    /// Takes a request, and returns when and how it ends for its client. None ends before an earlier one.
    pub fn serve(&mut self, now: UnixTime) -> (UnixTime, Outcome) {
        self.work_until(now);
        let latency = BASE_LATENCY + Period::from_micros((self.queued * 1e6) as u64);
        if self.queued <= LONGEST_WAIT {
            self.queued += self.capacity.recip();
        }
        let outcome = if latency <= PATIENCE { Outcome::Ok } else { Outcome::Abandoned };
        let latency = latency.min(PATIENCE);
        self.unreported.push_back((now + latency, latency, outcome));
        (now + latency, outcome)
    }

    /// Its report on the second that ends now.
    pub fn load(&mut self, now: UnixTime) -> Load {
        self.work_until(now);
        let (mut ended, mut abandoned, mut seconds) = (0.0, 0.0, 0.0);
        while let Some((_, latency, outcome)) = self.unreported.pop_front_if(|it| it.0 <= now) {
            (ended, seconds) = (ended + 1.0, seconds + latency.as_secs_f64());
            abandoned += f64::from(outcome == Outcome::Abandoned);
            self.answered += u64::from(outcome == Outcome::Ok);
        }
        let latency = if ended > 0.0 { seconds / ended } else { BASE_LATENCY.as_secs_f64() };
        Load {
            utilization: Some(std::mem::take(&mut self.busy).min(1.0)),
            latency_ms: Some(1e3 * latency),
            error_rate: Some(abandoned / f64::max(ended, 1.0)),
            load: Some(ended),
        }
    }

    fn work_until(&mut self, now: UnixTime) {
        let done = self.queued.min(now.since(self.updated).as_secs_f64());
        (self.queued, self.busy, self.updated) = (self.queued - done, self.busy + done, now);
    }
}
