//! Finds a backend's capacity from its latency or its errors.
//!
//! Neither says how much room is left: both stay flat until the backend is full. So this law probes
//! upward, gently at first, and when it meets the limit it measures what the backend got done.

use std::collections::VecDeque;

/// How many seconds of admitted rates are kept, which bounds the queueing that can be traced.
const HISTORY: usize = 64;
/// Growth each second: where it starts, how fast it accelerates, and where it stops.
const FIRST_PROBE: f64 = 0.005;
const ACCELERATION: f64 = 1.35;
const MAX_PROBE: f64 = 0.25;
/// No single reading may leave less than this part of the estimate.
const DEEPEST_CUT: f64 = 0.3;
/// A queue begins about this many seconds before a reading shows it.
const LEAD: usize = 3;
/// A queue is drained over about this many seconds. Faster would overshoot, as readings are late.
const DRAIN_SECONDS: f64 = 3.0;

/// How far a backend is from its target.
#[derive(Clone, Copy)]
pub struct Strain {
    /// The reading divided by its target.
    pub ratio: f64,
    /// In seconds; 0 if unknown.
    pub latency: f64,
    /// The part of the admitted requests that failed, if it is above what is tolerated.
    pub failed: f64,
}

pub struct Probe {
    min_rate: f64,
    max_rate: f64,
    capacity: f64,
    growth: f64,
    /// Newest first.
    admitted: VecDeque<f64>,
    previous: Option<Strain>,
    since_previous: f64,
    /// For how many seconds readings have been bad.
    strained_for: usize,
    /// Work has been failing, but not all of it, so the backend sheds and does not queue.
    sheds: bool,
}

impl Probe {
    pub fn new(min_rate: f64, max_rate: f64, rate: f64) -> Self {
        Self {
            min_rate,
            max_rate,
            capacity: rate,
            growth: FIRST_PROBE,
            admitted: VecDeque::new(),
            previous: None,
            since_previous: 0.0,
            strained_for: 0,
            sheds: true,
        }
    }

    /// Lets a second pass, in which `admitted` hits went to the backend.
    pub fn advance(&mut self, admitted: f64) {
        self.admitted.push_front(admitted);
        self.admitted.truncate(HISTORY);
        self.since_previous += 1.0;
    }

    /// Takes in a reading, and returns the rate to admit.
    pub fn observe(&mut self, strain: Strain) -> f64 {
        let elapsed = std::mem::take(&mut self.since_previous).max(1.0);
        let previous = self.previous.replace(strain);
        if strain.ratio <= 1.0 && strain.failed == 0.0 {
            self.recover();
            self.grow(strain);
            return self.capacity;
        }
        self.growth = FIRST_PROBE;
        self.sheds =
            (self.sheds || self.strained_for == 0) && strain.failed > 0.0 && strain.failed < 0.9;
        self.strained_for += elapsed as usize;

        // The requests that this reading describes were admitted `latency` ago, give or take.
        let offered = self.busiest(strain.latency as usize);
        let rise =
            previous.map_or(strain.latency, |previous| strain.latency - previous.latency) / elapsed;
        // If each second of work came out `rise` later than the last, that part was not served.
        let served = offered * ((1.0 - rise.max(0.0)) * (1.0 - strain.failed)).max(DEEPEST_CUT);
        if rise >= -0.05 * strain.latency {
            // Latency that is too high and stays so is no queue: the backend slows down with load.
            let steady = 1.0 - 0.05 * (strain.ratio - 1.0).clamp(0.0, 1.0) * f64::from(rise < 0.05);
            self.capacity = (self.capacity.min(served) * steady).max(self.min_rate);
        }
        let queued = (strain.latency - strain.latency / strain.ratio).max(0.0);
        self.capacity * (1.0 - queued / DRAIN_SECONDS).max(0.05)
    }

    /// The rate that suits the backend once its queue is gone.
    pub fn sustainable(&self) -> f64 {
        self.capacity
    }

    /// Cuts made on late readings go too far. Once a queue is gone, all that was admitted since it
    /// began has been served, so the backend can do at least the average of that.
    fn recover(&mut self) {
        let seconds = std::mem::take(&mut self.strained_for);
        if seconds > 0 && !self.sheds {
            let episode = || self.admitted.iter().take(seconds + LEAD);
            self.capacity = self
                .capacity
                .max(0.95 * episode().sum::<f64>() / episode().len() as f64)
                .min(self.max_rate);
        }
    }

    fn grow(&mut self, strain: Strain) {
        // A rate that demand does not test proves nothing, so it never grows past twice the demand.
        let ceiling = (2.0 * self.busiest(0)).max(self.capacity).min(self.max_rate);
        let room = (2.0 * (1.0 - strain.ratio)).min(1.0);
        self.capacity = (self.capacity * (1.0 + self.growth * room)).min(ceiling);
        self.growth = (self.growth * ACCELERATION).min(MAX_PROBE);
    }

    /// The highest rate of the three seconds that end `ago`, which absorbs errors of timing.
    fn busiest(&self, ago: usize) -> f64 {
        let ago = ago.min(self.admitted.len().saturating_sub(1));
        self.admitted.iter().skip(ago).take(3).copied().fold(0.0, f64::max)
    }
}
