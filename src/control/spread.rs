//! Among how many replicas a key's hits are spread.
//!
//! Each replica sees only its part of a key's hits, so shares come out too small by this factor. What
//! the shares let through tells how large it is.

/// A follower's demand is up to so many ticks old, and until then shows nothing of new shares.
const LATE_TICKS: u32 = 3;
/// Too large a spread is unfair for a moment, and too small a one wastes capacity. So it falls slowly.
const FASTEST_FALL: f64 = 0.85;

pub(super) struct Spread {
    factor: f64,
    /// For how many ticks in a row shares have been cutting keys.
    cutting_for: u32,
}

impl Spread {
    pub const WIDEST: Self = Self { factor: f64::MAX, cutting_for: 0 };

    /// `within_shares` is what the shares let through as a part of the rate, if they were cutting keys.
    pub fn update(&mut self, within_shares: Option<f64>, replicas: usize) -> f64 {
        let most = replicas.max(1) as f64;
        self.cutting_for = within_shares.map_or(0, |_| self.cutting_for.saturating_add(1));
        if let Some(part) = within_shares.filter(|it| *it > 0.0 && self.cutting_for > LATE_TICKS) {
            self.factor = (self.factor.min(most) / part.sqrt().min(1.0 / FASTEST_FALL)).max(1.0);
        }
        self.factor.min(most)
    }
}
