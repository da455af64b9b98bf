//! Makes room for bursts that have passed without harm.
//!
//! The law goes by means, and traffic that comes all at once has a low mean. A burst differs from
//! overload in that its queue drains by itself.

/// The queue has drained when this part of the limit is in flight.
pub const DRAINED: f64 = 0.3;
/// The room is this many times the last burst, but at most `MOST_GROWTH` times the limit that met it.
const MARGIN: f64 = 1.25;
const MOST_GROWTH: f64 = 5.0;
/// Chance alone fills and drains a smaller limit.
const LEAST_LIMIT: f64 = 12.0;

#[derive(Default)]
pub struct Bursts {
    /// The limit that would have let them in. It holds until the next probe.
    pub room: f64,
    /// When the queue was last drained, and the refusals since then.
    drained: f64,
    refused: f64,
    is_overload: bool,
}

impl Bursts {
    pub fn note_refusal(&mut self, now: f64, typical: f64) {
        self.is_overload |= self.refused == 0.0 && now - self.drained >= typical;
        self.refused += 1.0;
    }

    /// Clients have given up, or the queue has stood for too long for a burst.
    pub fn note_overload(&mut self) {
        self.is_overload = true;
    }

    pub fn note_count(&mut self, count: f64, limit: f64, now: f64) {
        if count <= DRAINED * limit {
            if self.refused > 0.0 && !self.is_overload && limit >= LEAST_LIMIT {
                self.room = (MARGIN * (limit + self.refused)).min(MOST_GROWTH * limit);
            }
            *self = Self { room: self.room, drained: now, ..Self::default() };
        }
    }
}
