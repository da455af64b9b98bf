//! Requests that were admitted one after another, and are followed to their ends.
//!
//! The answers of some stretch of time are no fair sample when the load has just changed, because the
//! quick ones come first. Those of a cohort are.

use crate::control::Outcome;

#[derive(Default)]
pub struct Cohort {
    /// Its members have the numbers from `first` on.
    first: u64,
    members: u64,
    size: u64,
    awaited: u64,
    /// The times at which members left, less those at which members joined.
    seconds: f64,
    /// The members that were answered, abandoned or overdue.
    pub ended: f64,
    pub abandoned: f64,
    /// The latency of the slowest answer.
    pub longest: f64,
    /// The sums of the latencies, and of their squares.
    sums: (f64, f64),
}

impl Cohort {
    pub fn new(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    /// Takes in a new request, if there is room. Once it has begun, it must be offered each one.
    pub fn join(&mut self, number: u64, now: f64) {
        if self.members == 0 {
            self.first = number;
        }
        if self.members < self.size {
            self.members += 1;
            self.awaited += 1;
            self.seconds -= now;
        }
    }

    /// A request that is overdue has no outcome.
    pub fn leave(&mut self, number: u64, outcome: Option<Outcome>, admitted: f64, now: f64) {
        if (self.first..self.first + self.members).contains(&number) {
            self.awaited -= 1;
            self.seconds += now;
            if outcome != Some(Outcome::Failed) {
                self.sums =
                    (self.sums.0 + (now - admitted), self.sums.1 + (now - admitted).powi(2));
            }
            self.ended += f64::from(outcome != Some(Outcome::Failed));
            self.abandoned += f64::from(outcome == Some(Outcome::Abandoned));
            if outcome == Some(Outcome::Ok) {
                self.longest = self.longest.max(now - admitted);
            }
        }
    }

    pub fn has_begun(&self) -> bool {
        self.members > 0
    }

    /// Whether it is full, and all but a few have left.
    pub fn is_mostly_done(&self) -> bool {
        self.members == self.size && self.awaited * 6 <= self.size
    }

    pub fn is_done(&self) -> bool {
        self.members == self.size && self.awaited == 0
    }

    /// The variance of the latencies, over the square of their mean.
    pub fn spread(&self) -> f64 {
        (self.ended * self.sums.1 / self.sums.0.powi(2) - 1.0).max(0.0)
    }

    /// The mean latency, which is an estimate until it is done.
    pub fn latency(&self, now: f64) -> f64 {
        (self.seconds + self.awaited as f64 * now) / self.ended.max(0.5)
    }
}
