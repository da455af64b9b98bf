//! Shares a total rate fairly among keys, in memory and time that do not depend on their number.
//!
//! A key whose own limit is w may send f × w a second, for the largest f that keeps the total within
//! the rate. A key's n-th hit of a second would pass exactly if n / w ≤ f. So a histogram of n / w
//! over all hits gives the total for every f, and a sketch is enough to know n.

use serde::{Deserialize, Serialize};

use super::Priority;
use crate::store::Key;

const SKETCH_WIDTH: usize = 1 << 14;

/// Buckets are the leading bits of a float: 16 for each doubling, from 2⁻⁵⁶ to 2⁴⁰.
const BUCKET_SHIFT: u32 = 48;
const FIRST_BUCKET: u64 = (1_023 - 56) << 4;
const BUCKETS: usize = 96 << 4;

/// Keys under their share vary from second to second. This much of their demand is set aside, or
/// the total would be full whenever they happened to send more.
const POLITE_MARGIN: f64 = 0.05;

/// A smaller share would lock a key out long after the load has passed. The total still holds.
const LEAST_SHARE: f64 = 0.2;

/// A key's share is `per_weight` times the rate of its own limit, and at least `least`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Shares {
    pub per_weight: f64,
    pub least: f64,
}

impl Shares {
    /// Any key may take all of `rate`.
    pub fn unlimited(rate: f64) -> Tiers<Self> {
        [Self { per_weight: 0.0, least: rate }; _]
    }

    /// Each tier shares what the higher ones leave of `rate`.
    pub fn divide(rate: f64, demand: &Tiers<Demand>, seconds: f64, spread: f64) -> Tiers<Self> {
        std::array::from_fn(|tier| {
            let higher: f64 = demand[tier + 1..].iter().map(|it| it.total).sum();
            let budget = (rate * seconds - higher).max(0.0);
            let shares = demand[tier].shares(budget, seconds, spread);
            Self { least: shares.least.max(LEAST_SHARE).min(rate), ..shares }
        })
    }
}

/// One for each priority, from the lowest.
pub(super) type Tiers<T> = [T; Priority::COUNT];

/// What the keys of one tier asked for since the last tick.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Demand {
    pub total: f64,
    /// Only a follower's report has it, and always as 0, since earlier releases require it there.
    admitted: f64,
    pub within_share: f64,
    busiest_key: u32,
    /// Two rows of counts. Collisions only overcount, by about the total over the width.
    #[serde(skip)]
    sketch: Vec<u32>,
    histogram: Vec<f64>,
    #[serde(skip)]
    dither: u32,
}

impl Demand {
    pub fn record(&mut self, key: Key, weight: f64, cost: u64, within_share: bool) {
        if self.sketch.is_empty() {
            (self.sketch, self.histogram) = (vec![0; 2 * SKETCH_WIDTH], vec![0.0; BUCKETS]);
        }
        let cells =
            [key.0[0] as usize % SKETCH_WIDTH, SKETCH_WIDTH + key.0[1] as usize % SKETCH_WIDTH];
        let before = self.sketch[cells[0]].min(self.sketch[cells[1]]);
        let after = before.saturating_add(cost.try_into().unwrap_or(u32::MAX));
        cells.into_iter().for_each(|cell| self.sketch[cell] = self.sketch[cell].max(after));
        self.busiest_key = self.busiest_key.max(after);

        // A point inside the hit, not its end, lets a share be a fraction of a hit.
        self.dither = self.dither.wrapping_add(0x9e37_79b9);
        let cost = cost as f64;
        let position = f64::from(before) + cost * f64::from(self.dither) / f64::from(u32::MAX);
        self.histogram[bucket(position / weight)] += cost;
        self.total += cost;
        self.within_share += if within_share { cost } else { 0.0 };
    }

    /// Adds what another replica saw.
    pub fn absorb(&mut self, other: &Self) {
        if other.total == 0.0 {
            return;
        }
        self.histogram.resize(BUCKETS, 0.0);
        self.histogram.iter_mut().zip(&other.histogram).for_each(|(sum, hits)| *sum += hits);
        (self.total, self.within_share) =
            (self.total + other.total, self.within_share + other.within_share);
        self.busiest_key = self.busiest_key.saturating_add(other.busiest_key);
    }

    /// The shares that hold this demand, seen over `seconds` by `spread` replicas for each key, to `budget` hits.
    fn shares(&self, budget: f64, seconds: f64, spread: f64) -> Shares {
        if self.total <= budget {
            // Nobody needs cutting, but a key that turns greedy may take only what is spare.
            let least = (budget - self.total + f64::from(self.busiest_key)) / seconds;
            return Shares { per_weight: 0.0, least };
        }
        // Raising the level by a quarter adds a quarter of what the keys that are cut get.
        let greedy = 4.0 * (self.passing(1.25 * self.level(budget)) - budget);
        let polite = (budget - greedy).max(0.0);
        Shares {
            per_weight: spread * self.level(budget - POLITE_MARGIN * polite) / seconds,
            least: 0.0,
        }
    }

    /// The level at which `budget` hits pass.
    fn level(&self, mut budget: f64) -> f64 {
        for (index, &hits) in self.histogram.iter().enumerate() {
            if hits > budget {
                return start(index) + (start(index + 1) - start(index)) * budget / hits;
            }
            budget -= hits;
        }
        start(BUCKETS)
    }

    /// The hits that pass at `level`.
    fn passing(&self, level: f64) -> f64 {
        let last = bucket(level);
        let part = ((level - start(last)) / (start(last + 1) - start(last))).clamp(0.0, 1.0);
        self.histogram[..last].iter().sum::<f64>() + part * self.histogram[last]
    }
}

fn bucket(level: f64) -> usize {
    ((level.to_bits() >> BUCKET_SHIFT).saturating_sub(FIRST_BUCKET) as usize).min(BUCKETS - 1)
}

fn start(bucket: usize) -> f64 {
    f64::from_bits((FIRST_BUCKET + bucket as u64) << BUCKET_SHIFT)
}
