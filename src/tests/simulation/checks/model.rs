//! What hits amount to, by the table in docs/algorithms.md.

use std::time::Duration;

use crate::tests::simulation::Millis;
use crate::tests::simulation::rules::{Algorithm, Rule};

#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub at: Millis,
    pub cost: u64,
    /// The end of its window, where its time does not tell that.
    pub ends: Option<Millis>,
}

impl Hit {
    /// A hit on a counter that then said when it would reset.
    pub fn new(rule: &Rule, at: Millis, cost: u64, reset_in: impl Into<Duration>) -> Self {
        let ends = at + reset_in.into().as_millis() as Millis;
        Self { at, cost, ends: (rule.algorithm == Algorithm::FirstHit).then_some(ends) }
    }
}

/// The whole hits that count `now` against a limit of this size. They come in the order of their times.
pub fn used(rule: &Rule, size: u64, hits: &[Hit], now: Millis) -> u64 {
    let window = rule.window;
    let sum = |counts: &dyn Fn(Millis) -> bool| -> u64 {
        let counts = |hit: &&Hit| hit.ends.map_or_else(|| counts(hit.at), |ends| now < ends);
        hits.iter().filter(counts).map(|hit| hit.cost).sum()
    };
    match rule.algorithm {
        Algorithm::Plain | Algorithm::FixedWindow => sum(&|at| at / window == now / window),
        Algorithm::FirstHit | Algorithm::SlidingLog => sum(&|at| now < at + window),
        Algorithm::SlidingWindow { slices } => {
            sum(&|at| now < at - at % (window / slices) + window)
        }
        Algorithm::SlidingCounter => {
            let is_previous =
                |hit: &&Hit| hit.ends.is_none() && hit.at / window + 1 == now / window;
            let previous: u64 = hits.iter().filter(is_previous).map(|hit| hit.cost).sum();
            previous.min(2 * size) * (window - now % window) / window
                + sum(&|at| at / window == now / window)
        }
        Algorithm::TokenBucket { .. } | Algorithm::LeakyBucket { .. } => {
            // A hit adds one window to the level, so that it drains by `size` each millisecond.
            let (mut level, mut updated) = (0u64, 0);
            for (at, cost) in hits.iter().map(|hit| (hit.at, hit.cost)).chain([(now, 0)]) {
                (level, updated) =
                    (level.saturating_sub((at - updated) * size) + cost * window, at);
            }
            level.div_ceil(window)
        }
        Algorithm::Concurrency { .. } => unreachable!("leases are not hits"),
    }
}
