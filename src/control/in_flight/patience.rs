//! Tells clients that give up because of a queue from those that give up anyway.

use super::base::{Base, Source};
use super::probe::Finding;
use super::round::Reading;
use crate::control::Outcome;

/// This part of the requests may be abandoned, beyond a multiple of the usual.
const TOLERATED: f64 = 0.1;

/// Latency is kept to this part of the time for which clients wait.
const MARGIN: f64 = 0.65;

#[derive(Default)]
pub struct Patience {
    /// The part of the requests that is abandoned whatever the load.
    usual: f64,
    /// How long clients have waited before they gave up, and how many have since the last answer.
    seconds: Option<f64>,
    in_a_row: f64,
}

impl Patience {
    /// The latency to keep under, once clients have shown one.
    pub fn target(&self) -> Option<f64> {
        self.seconds.map(|it| MARGIN * it)
    }

    /// Says whether so many have given up in a row that there is no time to wait for the round's end.
    pub fn note_end(&mut self, outcome: Outcome, latency: f64, in_flight: f64) -> bool {
        self.in_a_row = if outcome == Outcome::Abandoned { self.in_a_row + 1.0 } else { 0.0 };
        let is_lost = self.in_a_row > 1.0 + in_flight.sqrt() / 2.0;
        if is_lost {
            self.seconds = Some(self.seconds.map_or(latency, |it| it + (latency - it) / 8.0));
        }
        is_lost
    }

    pub fn is_lost_in_round(&self, round: &Reading, base: &Base) -> bool {
        let is_pressed = round.shed > 0.0 || round.latency > 1.5 * base.seconds;
        is_pressed && round.abandoned > TOLERATED + 2.0 * self.usual
            || round.abandoned > (1.0 + self.usual) / 2.0
    }

    pub fn is_lost_in_probe(&self, found: &Finding) -> bool {
        found.abandoned > TOLERATED + 1.5 * self.usual
    }

    pub fn note_round(&mut self, round: &Reading, base: &Base) {
        let change = round.abandoned - self.usual;
        let is_calm = round.shed == 0.0 && round.latency < 1.3 * base.seconds;
        // A base that is too high makes overload look calm, so later rounds raise it very slowly.
        let most = if base.source == Source::Startup { 1.0 } else { 0.002 };
        self.usual += if is_calm { (change / 5.0).min(most) } else { change.min(0.0) / 20.0 };
    }

    pub fn note_probe(
        &mut self,
        before: &Reading,
        found: &Finding,
        helped: bool,
        found_no_change: bool,
    ) {
        self.usual = if found_no_change && found.abandoned == 0.0 {
            // Those who give up are on slow paths of their own, which a cohort does not wait for.
            self.usual.max(before.abandoned / 5.0)
        } else {
            found.abandoned.min(if helped { self.usual } else { before.abandoned })
        };
    }
}
