/// A weighted mean that forgets only when it is told to.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    pub sum: f64,
    pub weight: f64,
}

impl Mean {
    pub fn add(&mut self, sum: f64, weight: f64) {
        (self.sum, self.weight) = (self.sum + sum, self.weight + weight);
    }

    /// Gives the past no more than this weight.
    pub fn shorten(&mut self, weight: f64) {
        if self.weight > weight {
            (self.sum, self.weight) = (self.value() * weight, weight);
        }
    }

    pub fn value(&self) -> f64 {
        self.sum / self.weight.max(1e-9)
    }
}
