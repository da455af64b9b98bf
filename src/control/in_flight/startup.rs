//! A first estimate of the backend, from the first answers as they come.

use super::requests::Requests;
use super::typical::SHORTEST;
use crate::control::Outcome;

/// The first requests meet the least of a queue, so their latency stands for the base.
pub const FIRST_COHORT: u64 = 16;
/// The limit until the first answers come, and how many places each adds.
const FIRST_LIMIT: f64 = 256.0;
const GROWTH: f64 = 6.0;
const ANSWERS: f64 = 25.0;

#[derive(Default)]
pub struct Startup {
    pub base: f64,
    pub throughput: f64,
    began: Option<f64>,
    answered: f64,
    /// The answers that were too slow for a cache, as far as one can tell yet.
    worked: f64,
    abandoned: f64,
    latencies: f64,
    /// Answers and seconds, of which the old ones fade.
    recent: (f64, f64),
    most_base: Option<f64>,
}

impl Startup {
    pub fn has_estimate(&self) -> bool {
        self.answered >= 2.0
    }

    /// The most that may be in flight, whatever the estimate.
    pub fn ceiling(&self) -> f64 {
        if self.abandoned > self.worked + 3.0 { 0.0 } else { FIRST_LIMIT + GROWTH * self.worked }
    }

    pub fn pass(&mut self, seconds: f64, now: f64, requests: &mut Requests) {
        let began = *self.began.get_or_insert(now);
        if self.answered == 0.0 {
            return;
        }
        let (typical, mean) = (requests.typical.get(), self.latencies / self.answered);
        let base = requests.cohort.latency(now).max(mean / 4.0);
        self.base = base.min(self.most_base.unwrap_or(base)).max(SHORTEST);
        let kept = (-seconds / self.base.max(typical / 2.0)).exp();
        self.recent = (self.recent.0 * kept, self.recent.1 * kept + seconds);
        self.throughput = self.recent.0 / self.recent.1.max(self.base / 10.0);
        // Many are still out, too many for lost releases: the answers so far may all be cache hits.
        if !requests.cohort.is_mostly_done() && requests.awaited() > 0.18 * self.answered {
            requests.typical.set(typical.max((now - began) / 2.0));
        }
    }

    /// Where requests share a processor, admitting more slows the first ones too. The estimate must
    /// not follow that.
    pub fn note_refusal(&mut self) {
        if self.answered >= 4.0 {
            self.most_base.get_or_insert(1.2 * self.base);
        }
    }

    /// Returns the base, once the estimate is as good as it gets.
    pub fn note_end(&mut self, outcome: Outcome, latency: f64, now: f64, requests: &Requests) -> Option<f64> {
        if outcome == Outcome::Ok {
            self.answered += 1.0;
self.worked += f64::from(latency > (now - self.began.unwrap_or(now)).min(requests.typical.get()) / 4.0);
            self.recent.0 += 1.0;
            self.latencies += latency;
        } else {
            self.abandoned += 1.0;
        }
        let is_done = self.answered >= ANSWERS
            && requests.cohort.is_done()
            && self.recent.1 > self.base / 2.0;
        is_done.then(|| self.base.min(2.0 * self.latencies / self.answered).max(SHORTEST))
    }
}
