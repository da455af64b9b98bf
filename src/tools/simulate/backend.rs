//! A backend of limited capacity, in steps of a tenth of a second.

use std::collections::VecDeque;

pub const STEPS_PER_SECOND: usize = 10;
/// In seconds, as are all times here.
pub const BASE_LATENCY: f64 = 0.1;
/// Work that takes longer than this is wasted.
pub const DEADLINE: f64 = 1.0;

pub struct Backend {
    /// Work that would wait longer than this is rejected.
    pub max_wait: f64,
    /// Whether latency doubles as the backend fills up, or stays flat until work queues.
    pub slows: bool,
    /// The step in which each batch arrived, and what is left of it.
    queue: VecDeque<(usize, f64)>,
    queued: f64,
    step: usize,
}

/// What a backend did in some time.
#[derive(Clone, Default)]
pub struct Work {
    /// The seconds for which it was fully busy.
    pub busy: f64,
    pub rejected: f64,
    /// Latencies, each with the amount of work that had it.
    pub served: Vec<(f64, f64)>,
}

impl Default for Backend {
    fn default() -> Self {
        Self { max_wait: f64::INFINITY, slows: true, queue: VecDeque::new(), queued: 0.0, step: 0 }
    }
}

impl Backend {
    /// Takes in `arrived`, serves up to `capacity` a second in order, and adds the result to `work`.
    pub fn step(&mut self, arrived: f64, capacity: f64, work: &mut Work) {
        let per_step = capacity / STEPS_PER_SECOND as f64;
        let accepted = arrived.min((per_step + self.max_wait * capacity - self.queued).max(0.0));
        work.rejected += arrived - accepted;
        self.queue.push_back((self.step, accepted));
        self.queued += accepted;

        let mut left = self.queued.min(per_step);
        let busy = left / per_step;
        work.busy += busy / STEPS_PER_SECOND as f64;
        self.queued -= left;
        let service = BASE_LATENCY * if self.slows { 1.0 + busy.powi(8) } else { 1.0 };
        while let Some((arrival, amount)) = self.queue.front_mut().filter(|_| left > 0.0) {
            let served = amount.min(left);
            work.served
                .push((service + (self.step - *arrival) as f64 / STEPS_PER_SECOND as f64, served));
            (*amount, left) = (*amount - served, left - served);
            if *amount < 1e-9 {
                self.queue.pop_front();
            }
        }
        self.step += 1;
    }
}

impl Work {
    pub fn total(&self) -> f64 {
        self.served.iter().map(|(_, amount)| amount).sum()
    }

    /// What was served in time.
    pub fn timely(&self) -> f64 {
        self.served
            .iter()
            .filter(|(latency, _)| *latency <= DEADLINE)
            .map(|(_, amount)| amount)
            .sum()
    }

    pub fn mean_latency(&self) -> f64 {
        let mean = self.served.iter().map(|(latency, amount)| latency * amount).sum::<f64>()
            / self.total();
        if mean.is_finite() { mean } else { BASE_LATENCY }
    }
}
