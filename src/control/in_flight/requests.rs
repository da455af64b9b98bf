//! The requests that the backend probably holds.
//!
//! A request that has ended may still be there, if its client gave up. One that has not ended may be
//! long gone, if its release was lost. Both are settled by the requests that come after them: once
//! those are answered, the backend has got past it.

use std::collections::VecDeque;

use super::{cohort::Cohort, typical::TypicalLatency};
use crate::control::Outcome;

/// A request is overdue when one that came this many typical latencies later has been answered.
const OVERDUE: f64 = 1.5;
/// An overdue request that ends after this many is on a path of its own, such as a stream or an
/// endpoint that hangs. It does not count as answered, as abandoned, or towards the typical latency.
const STRAY: f64 = 15.0;
const STRAY_ABANDONED: f64 = 4.0;
const TYPICAL_STRAY: f64 = 5.0;
/// An answer in less than this part of the typical latency may have come from a cache.
const QUICK: f64 = 0.25;
/// Past these numbers the oldest requests are forgotten: those that are overdue, and any.
const MOST_WITH_OVERDUE: usize = 1 << 16;
const MOST: usize = 1 << 20;

#[derive(Default)]
pub struct Requests {
    /// When each was admitted, in the order of their numbers.
    list: VecDeque<(f64, State)>,
    first: u64,
    /// No request before these is awaited, or abandoned.
    first_awaited: u64,
    first_abandoned: u64,
    awaited: usize,
    abandoned: usize,
    /// When the last request was admitted that has been answered, and not by a cache.
    passed: f64,
    pub typical: TypicalLatency,
    pub cohort: Cohort,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Awaited,
    Abandoned,
    Overdue,
    Ended,
}

impl Requests {
    pub fn numbered_from(first: u64) -> Self {
        Self { first, first_awaited: first, first_abandoned: first, ..Self::default() }
    }

    pub fn count(&self) -> f64 {
        (self.awaited + self.abandoned) as f64
    }

    /// Those whose clients still wait.
    pub fn awaited(&self) -> f64 {
        self.awaited as f64
    }

    pub fn oldest_age(&self, now: f64) -> f64 {
        self.list.front().map_or(0.0, |(admitted, _)| now - admitted)
    }

    /// The typical latency is slow to forget a long queue, so a cohort that has met none resets it.
    pub fn trust_cohort(&mut self, now: f64) {
        self.typical.set(self.typical.get().min(self.cohort.longest.max(self.cohort.latency(now))));
    }

    pub fn next_number(&self) -> u64 {
        self.first + self.list.len() as u64
    }

    pub fn add(&mut self, now: f64) -> u64 {
        self.forget(now);
        let number = self.next_number();
        self.list.push_back((now, State::Awaited));
        self.awaited += 1;
        number
    }

    /// Returns what to take its outcome for, and its latency, unless it is unknown or has ended before.
    pub fn end(
        &mut self,
        number: u64,
        outcome: Outcome,
        now: f64,
        base: f64,
    ) -> Option<(Outcome, f64)> {
        let (admitted, state) = self.get(number)?;
        let latency = now - admitted;
        // Neither says anything about the speed of the rest, as a failure does not.
        let left_early = outcome == Outcome::Abandoned && latency < self.typical.get() / 2.0;
        let length = if state == State::Overdue { self.typical.lengths(latency) } else { 0.0 };
        let is_stray = length > if outcome == Outcome::Ok { STRAY } else { STRAY_ABANDONED };
        let told = if left_early || is_stray { Outcome::Failed } else { outcome };
        match state {
            State::Awaited => self.cohort.leave(number, Some(told), admitted, now),
            State::Overdue => {}
            State::Abandoned | State::Ended => return None,
        }
        let stays = outcome == Outcome::Abandoned && admitted > self.passed;
        self.set(number, if stays { State::Abandoned } else { State::Ended });

        if told == Outcome::Ok {
            if self.typical.get() == 0.0 {
                // The first answer is the quickest of many, and must not make the others overdue.
                self.typical.set(self.oldest_age(now).min(1_000.0 * latency));
            }
            if length < TYPICAL_STRAY {
                self.typical.note(latency, self.awaited());
            }
            if latency >= (base / 3.0).min(QUICK * self.typical.get()) {
                self.pass(admitted, now);
            }
        }
        self.forget(now);
        Some((told, latency))
    }

    fn pass(&mut self, admitted: f64, now: f64) {
        self.passed = self.passed.max(admitted);
        while let Some((_, state)) = self.get(self.first_abandoned).filter(|it| it.0 <= self.passed)
        {
            if state == State::Abandoned {
                self.set(self.first_abandoned, State::Ended);
            }
            self.first_abandoned += 1;
        }
        let cutoff = self.passed - OVERDUE * self.typical.get();
        while let Some((admitted, state)) = self.get(self.first_awaited).filter(|it| it.0 < cutoff)
        {
            if state == State::Awaited {
                self.cohort.leave(self.first_awaited, None, admitted, now);
                self.set(self.first_awaited, State::Overdue);
            }
            self.first_awaited += 1;
        }
    }

    fn forget(&mut self, now: f64) {
        while let Some(&(admitted, state)) = self.list.front() {
            match state {
                State::Overdue if self.list.len() < MOST_WITH_OVERDUE => break,
                State::Awaited | State::Abandoned if self.list.len() < MOST => break,
                State::Awaited => self.cohort.leave(self.first, None, admitted, now),
                _ => {}
            }
            self.set(self.first, State::Ended);
            self.list.pop_front();
            self.first += 1;
        }
        self.first_awaited = self.first_awaited.max(self.first);
        self.first_abandoned = self.first_abandoned.max(self.first);
    }

    fn get(&self, number: u64) -> Option<(f64, State)> {
        self.list.get(usize::try_from(number.checked_sub(self.first)?).ok()?).copied()
    }

    fn set(&mut self, number: u64, new: State) {
        let old = std::mem::replace(&mut self.list[(number - self.first) as usize].1, new);
        self.awaited -= usize::from(old == State::Awaited);
        self.abandoned -= usize::from(old == State::Abandoned);
        self.abandoned += usize::from(new == State::Abandoned);
    }
}
