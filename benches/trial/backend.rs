//! Workers and their queue, one request at a time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::scenario::Discipline;

pub struct Backend {
    discipline: Discipline,
    workers: usize,
    stalled: bool,
    now: f64,
    /// The work that a request in service would have had since the start.
    progress: f64,
    /// By the progress at which each is done. Positive floats sort as their bits do.
    serving: BinaryHeap<Reverse<(u64, usize)>>,
    queue: VecDeque<(f64, usize)>,
    /// The seconds for which it was fully busy.
    pub busy: f64,
}

impl Backend {
    pub fn new(discipline: Discipline) -> Self {
        let (serving, queue) = Default::default();
        Self {
            discipline,
            workers: 1,
            stalled: false,
            now: 0.0,
            progress: 0.0,
            serving,
            queue,
            busy: 0.0,
        }
    }

    pub fn advance(&mut self, now: f64) {
        self.progress += (now - self.now) * self.speed();
        self.busy += (now - self.now) * (self.serving.len() as f64 / self.workers as f64).min(1.0);
        self.now = now;
    }

    pub fn set(&mut self, workers: usize, stalled: bool) {
        (self.workers, self.stalled) = (workers, stalled);
        self.start_queued();
    }

    /// Says whether there was room.
    pub fn accept(&mut self, request: usize, work: f64) -> bool {
        if let Discipline::Rejecting(queue) = self.discipline
            && self.serving.len() + self.queue.len()
                >= (self.workers as f64 * (1.0 + queue)) as usize
        {
            return false;
        }
        self.queue.push_back((work, request));
        self.start_queued();
        true
    }

    /// When the next request is done.
    pub fn next(&self) -> f64 {
        match self.serving.peek() {
            Some(Reverse((done, _))) if !self.stalled => {
                self.now + (f64::from_bits(*done) - self.progress).max(0.0) / self.speed()
            }
            _ => f64::INFINITY,
        }
    }

    pub fn finish(&mut self) -> usize {
        let Reverse((_, request)) = self.serving.pop().unwrap();
        self.start_queued();
        request
    }

    fn start_queued(&mut self) {
        let shares = self.discipline == Discipline::ProcessorSharing;
        while let Some((work, request)) =
            self.queue.pop_front_if(|_| shares || self.serving.len() < self.workers)
        {
            self.serving.push(Reverse(((self.progress + work).to_bits(), request)));
        }
    }

    fn speed(&self) -> f64 {
        match self.discipline {
            _ if self.stalled => 0.0,
            Discipline::ProcessorSharing => {
                (self.workers as f64 / self.serving.len() as f64).min(1.0)
            }
            _ => 1.0,
        }
    }
}
