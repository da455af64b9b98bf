//! What a law is measured against.

use super::run::{Client, Guard, Outcome, run};
use super::scenario::Scenario;

/// Multiples of the workers that are tried as limits.
const LADDER: [f64; 8] = [0.5, 0.8, 1.1, 1.5, 2.2, 3.5, 6.0, 10.0];

/// Admits while the backend holds fewer than so many. It sees abandoned work, as no real guard can.
pub struct Fixed(pub usize);

impl Guard for Fixed {
    type Ticket = ();

    fn admit(&mut self, _: f64, _: Client, held: usize) -> Option<()> {
        (held < self.0).then_some(())
    }
}

/// The goodput of the best fixed limit or of none, and the p99 of the lowest limit that comes within 1%
/// of that.
pub fn ideal(scenario: &Scenario, overloaded: bool) -> Outcome {
    let limits = LADDER
        .iter()
        .filter(|_| overloaded)
        .map(|times| (times * scenario.workers).ceil() as usize);
    let runs =
        Vec::from_iter(limits.chain([usize::MAX]).map(|limit| run(scenario, &mut Fixed(limit))));
    let good = runs.iter().map(|run| run.good).max().unwrap();
    let lowest = runs.into_iter().find(|run| run.good as f64 >= 0.99 * good as f64).unwrap();
    let alone = Scenario { demand: 0.0, ..scenario.clone() };
    Outcome {
        good,
        good_critical: run(&alone, &mut Fixed(usize::MAX)).good_critical,
        p99: lowest.p99,
    }
}
