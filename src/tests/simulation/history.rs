//! What callers and the store saw in one run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Millis;
use super::scenario::{CallSpec, OverrideSpec};
use crate::Decision;
use crate::store::{Failure, Op};
use crate::time::{Clock, Micros};

/// A time, and a place among all that happened in the same millisecond.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub ms: Millis,
    step: u64,
}

#[derive(Default)]
pub struct History {
    pub processes: Vec<Process>,
    pub calls: Vec<CallRecord>,
    pub requests: Vec<Request>,
    pub edits: Vec<Edit>,
    pub store_restarts: Vec<Moment>,
    steps: u64,
}

/// A replica, from one start until it is killed.
#[derive(Debug)]
pub struct Process {
    pub replica: usize,
    pub started: Moment,
    /// When it had caught up, and began its upkeep.
    pub ready: Option<Moment>,
    pub killed: Option<Moment>,
}

#[derive(Debug)]
pub struct CallRecord {
    pub spec: CallSpec,
    pub process: usize,
    pub started: Moment,
    pub ended: Moment,
    /// The replica's version of the policy at those two moments.
    pub versions: [usize; 2],
    /// None if the caller left, or the replica was killed.
    pub decision: Option<Decision>,
    /// When the caller began to release its lease, and at which process.
    pub released: Option<(Moment, usize)>,
    pub last_request: Option<usize>,
}

/// Operations that a replica gave to its link.
#[derive(Debug)]
pub struct Request {
    pub process: usize,
    /// The call of which it is an attempt.
    pub call: Option<usize>,
    pub submitted: Moment,
    pub ran: Option<Moment>,
    /// What the replica learnt, unless nobody waited.
    pub ended: Option<(Moment, Result<(), Failure>)>,
    /// With the store's outcomes, if it ran.
    pub ops: Vec<Op<'static>>,
}

#[derive(Debug)]
pub struct Edit {
    pub spec: OverrideSpec,
    /// By the clock of the replica that set it.
    pub expires: Option<Millis>,
    pub started: Moment,
    pub ended: Moment,
    pub confirmed: bool,
}

/// Writes the history, and tells the time since the run began.
#[derive(Clone)]
pub struct Recorder {
    start: Instant,
    history: Arc<Mutex<History>>,
}

struct SimulatedClock {
    start: Instant,
    shows_at_start: Millis,
}

impl Recorder {
    pub fn start() -> Self {
        Self { start: Instant::now(), history: Arc::default() }
    }

    pub fn record<T>(&self, write: impl FnOnce(&mut History, Moment) -> T) -> T {
        let mut history = self.history.lock();
        history.steps += 1;
        let now = Moment { ms: self.now(), step: history.steps };
        write(&mut history, now)
    }

    pub fn now(&self) -> Millis {
        self.start.elapsed().as_millis() as Millis
    }

    pub fn instant(&self, at: Millis) -> Instant {
        self.start + Duration::from_millis(at)
    }

    pub fn clock(&self, shows_at_start: Millis) -> Arc<dyn Clock> {
        Arc::new(SimulatedClock { start: self.start, shows_at_start })
    }
}

impl Clock for SimulatedClock {
    fn now(&self) -> Micros {
        self.shows_at_start * 1_000 + self.start.elapsed().as_micros() as Micros
    }
}

impl History {
    pub fn store_restarted(&self, after: Moment, before: Moment) -> bool {
        self.store_restarts.iter().any(|at| (after..before).contains(at))
    }
}

impl Request {
    pub fn result(&self) -> Option<Result<(), Failure>> {
        self.ended.map(|(_, result)| result)
    }
}

impl CallRecord {
    pub fn is_admitted(&self) -> bool {
        self.decision.as_ref().is_some_and(|it| it.admitted)
    }
}

impl fmt::Debug for Moment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}ms#{}", self.ms, self.step)
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fn list(f: &mut fmt::Formatter, name: &str, all: &[impl fmt::Debug]) -> fmt::Result {
            (0..).zip(all).try_for_each(|(number, it)| writeln!(f, "{name} {number}: {it:?}"))
        }
        list(f, "process", &self.processes)?;
        list(f, "store restart", &self.store_restarts)?;
        list(f, "edit", &self.edits)?;
        list(f, "call", &self.calls)?;
        list(f, "request", &self.requests)
    }
}
