//! A first estimate of the backend, from the first answers as they come.

use super::requests::Requests;
use super::typical::SHORTEST;
use crate::control::Outcome;

/// The first requests meet the least of a queue, so their latency stands for the base.
pub const FIRST_COHORT: u64 = 16;
const ANSWERS: f64 = 25.0;
/// The limit until the first answers come, and how many places each adds.
const FIRST_LIMIT: f64 = 256.0;
const GROWTH: f64 = 6.0;
/// Where requests take longer than this, too low an estimate would refuse them for minutes.
const SLOW: f64 = 1.0;
/// Requests that take this many times as long as most answers are streams, and no cache misses.
const STREAM: f64 = 250.0;

#[derive(Default)]
pub struct Startup {
    pub base: f64,
    pub throughput: f64,
    /// Whether those are good enough to refuse by.
    pub has_estimate: bool,
    answered: f64,
    /// The answers that were too slow for a cache, as far as one can tell yet.
    worked: f64,
    abandoned: f64,
    /// The sums of the answers' latencies, and of their logarithms.
    latencies: f64,
    logarithms: f64,
    /// The requests in flight, summed over time.
    area: f64,
    /// Answers and seconds, of which the old ones fade.
    recent: (f64, f64),
    most_base: Option<f64>,
}

impl Startup {
    /// The most that may be in flight, whatever the estimate.
    pub fn ceiling(&self) -> f64 {
        if self.abandoned > self.worked + 3.0 { 0.0 } else { FIRST_LIMIT + GROWTH * self.worked }
    }

    pub fn pass(&mut self, seconds: f64, now: f64, requests: &mut Requests) {
        self.area += seconds * requests.awaited();
        if self.answered == 0.0 {
            return;
        }
        let (typical, age) = (requests.typical.get(), requests.oldest_age(now));
        // Many are still out, too many for lost releases: the answers so far may all be cache hits.
        let (usual, are_out) =
            ((self.logarithms / self.answered).exp(), requests.awaited() > 0.18 * self.answered);
        if are_out
            && age > (STREAM * usual).max(SLOW)
            && self.answered > ANSWERS.max(requests.awaited() / 5.0)
        {
            requests.typical.set(3.0 * usual);
            self.most_base = Some(3.0 * usual);
        } else if requests.cohort.is_mostly_done() {
            requests.typical.set(
                typical.min(2.0 * requests.cohort.longest.max(self.latencies / self.answered)),
            );
        } else if are_out {
            requests.typical.set(typical.max(age));
        }
        let base = self.base_without_queue(requests.cohort.latency(now));
        self.base = base.min(self.most_base.unwrap_or(base)).max(SHORTEST);
        let kept = (-seconds / self.base.max(typical / 3.0)).exp();
        self.recent = (self.recent.0 * kept, self.recent.1 * kept + seconds);
        self.throughput = self.recent.0 / self.recent.1.max(self.base / 10.0);
        let is_sure =
            self.most_base.is_some() || self.abandoned > 3.0 || requests.cohort.is_mostly_done();
        self.has_estimate = self.answered >= 2.0 && (age < SLOW || is_sure);
    }

    /// Where requests share a processor, admitting more slows the first ones too. The estimate must
    /// not follow that.
    pub fn note_refusal(&mut self) {
        if self.has_estimate && self.answered >= 4.0 {
            self.most_base.get_or_insert(1.2 * self.base);
        }
    }

    /// Returns the base, once the estimate is as good as it gets.
    pub fn note_end(&mut self, outcome: Outcome, latency: f64, requests: &Requests) -> Option<f64> {
        if outcome == Outcome::Ok {
            self.answered += 1.0;
            self.worked += f64::from(latency > requests.typical.get() / 8.0);
            self.recent.0 += 1.0;
            self.latencies += latency;
            self.logarithms += latency.max(SHORTEST).ln();
        } else {
            self.abandoned += 1.0;
        }
        let is_done = self.answered >= ANSWERS
            && requests.cohort.is_done()
            && self.recent.1 > self.base / 2.0;
        is_done.then(|| self.base.min(3.0 * self.latencies / self.answered).max(SHORTEST))
    }

    /// The cohort is small, so on a slow backend it yields to all requests unless those plainly queue.
    fn base_without_queue(&self, of_cohort: f64) -> f64 {
        let (base, of_all) =
            (of_cohort.max(self.latencies / self.answered / 4.0), self.area / self.answered);
        if base > SLOW && self.abandoned == 0.0 && (base..2.5 * base).contains(&of_all) {
            of_all
        } else {
            base
        }
    }
}
