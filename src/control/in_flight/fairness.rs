//! Tells which keys have lately had more than others, in memory that does not depend on their number.

use crate::control::Priority;
use crate::store::Key;

const SKETCH_WIDTH: usize = 1 << 12;
/// Counts are halved after this many admissions, but at most once a second.
const HALF_LIFE: u32 = 500;
/// A key that has had this part less than the average is favoured in full.
const SPREAD: f32 = 0.2;

#[derive(Default)]
pub struct Fairness {
    /// Two rows of admissions, each divided by its key's weight. Collisions only overcount.
    sketch: Vec<f32>,
    /// The count that the average arrival of each tier finds. Keys that send much make up most of it.
    average: [f32; Priority::COUNT],
    admissions: u32,
    halved: f64,
}

impl Fairness {
    /// From -1 for a key that has had much more than the average, to 1 for one that has had much less.
    pub fn favour(&mut self, key: Key, priority: Priority) -> f64 {
        let (had, average) = (self.had(key), &mut self.average[priority as usize]);
        *average += (had - *average) / 64.0;
        let favour = (*average - had) / (SPREAD * *average).max(f32::MIN_POSITIVE);
        favour.clamp(-1.0, 1.0).into()
    }

    /// `weight` is the rate of the key's own limit.
    pub fn note_admission(&mut self, key: Key, weight: f64, now: f64) {
        self.sketch.resize(2 * SKETCH_WIDTH, 0.0);
        let had = self.had(key) + weight.max(1e-9).recip() as f32;
        cells(key).into_iter().for_each(|cell| self.sketch[cell] = self.sketch[cell].max(had));
        self.admissions = self.admissions.saturating_add(1);
        if self.admissions >= HALF_LIFE && now >= self.halved + 1.0 {
            self.sketch.iter_mut().chain(&mut self.average).for_each(|it| *it /= 2.0);
            (self.admissions, self.halved) = (0, now);
        }
    }

    fn had(&self, key: Key) -> f32 {
        let [first, second] = cells(key).map(|cell| self.sketch.get(cell).copied().unwrap_or(0.0));
        first.min(second)
    }
}

fn cells(key: Key) -> [usize; 2] {
    [key.0[0] as usize % SKETCH_WIDTH, SKETCH_WIDTH + key.0[1] as usize % SKETCH_WIDTH]
}
