//! Which tier the limit is for. Those above get more room, and those below get none.

use crate::control::Priority;

/// Each rank above that tier has this part of the limit more, and a few places.
const GAIN: f64 = 0.5;
const SLACK: f64 = 4.0;
/// A tier is being shed when this part of its latest requests were refused.
const SHED: f64 = 0.15;
/// What a tier did is remembered for this many typical latencies.
const MEMORY: f64 = 3.0;

#[derive(Default)]
pub struct Tiers([Tier; Priority::COUNT]);

#[derive(Default)]
struct Tier {
    arrived: Option<f64>,
    admitted: Option<f64>,
    refused: f64,
}

impl Tiers {
    /// How far this tier is above the one that the limit is for, unless it is below.
    pub fn rank(&self, priority: Priority, now: f64, typical: f64) -> Option<f64> {
        let (tier, lately) = (priority as usize, Some(now - MEMORY * typical));
        let is_shed = |it: &Tier| it.refused > SHED && it.arrived > lately;
        // A lower tier may be rare.
        let (lower, present) = (&self.0[..tier], lately.map(|it| it.min(now - 1.0)));
        if self.0[tier + 1..].iter().any(is_shed) {
            None
        } else if is_shed(&self.0[tier]) && lower.iter().all(|it| it.admitted <= lately) {
            Some(0.0)
        } else {
            Some(lower.iter().filter(|it| it.arrived > present).count() as f64)
        }
    }

    pub fn note(&mut self, priority: Priority, admitted: bool, now: f64) {
        let tier = &mut self.0[priority as usize];
        tier.refused += (f64::from(!admitted) - tier.refused) / 32.0;
        (tier.arrived, tier.admitted) = (Some(now), admitted.then_some(now).or(tier.admitted));
    }
}

/// A limit, for a tier of this rank.
pub fn raised(limit: f64, rank: f64) -> f64 {
    limit + rank * (GAIN * limit + SLACK)
}
