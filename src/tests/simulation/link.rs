//! One replica's way to the server, which behaves as `store/redis/lane.rs` does.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, sleep_until};

use super::network::{FaultKind, Network, RETRY, STALL};
use super::{Millis, history::Recorder, server::Server};

const MAX_IN_FLIGHT: usize = 4;
const NEVER: Millis = Millis::MAX;

pub struct Link {
    queue: mpsc::UnboundedSender<Job>,
    open: Arc<AtomicBool>,
}

/// Moves a link's jobs, in order, for as long as it is polled.
pub struct Driver {
    jobs: mpsc::UnboundedReceiver<Job>,
    open: Arc<AtomicBool>,
    path: Path,
}

pub struct Path {
    pub replica: usize,
    pub network: Network,
    pub server: Arc<Mutex<Server>>,
    pub recorder: Recorder,
}

struct Job {
    /// Set by whoever is first: the driver as it sends, or the caller as it gives up.
    claimed: Arc<AtomicBool>,
    run: Box<dyn FnOnce(&mut Server) -> Deliver + Send>,
}

type Deliver = Box<dyn FnOnce() + Send>;

struct Batch {
    jobs: Vec<Job>,
    replies: Vec<Deliver>,
    sent: Millis,
    arrives: Millis,
    returns: Millis,
}

impl Link {
    pub fn new(path: Path) -> (Self, Driver) {
        let ((queue, jobs), open) = (mpsc::unbounded_channel(), Arc::new(AtomicBool::new(true)));
        (Self { queue, open: open.clone() }, Driver { jobs, open, path })
    }

    /// Queues a script, which is sent even if nobody waits. Returns its reply and its job's `claimed`.
    pub fn submit<T: Send + 'static>(
        &self,
        script: impl FnOnce(&mut Server) -> T + Send + 'static,
    ) -> (oneshot::Receiver<T>, Arc<AtomicBool>) {
        let ((reply, replied), claimed) = (oneshot::channel(), Arc::new(AtomicBool::new(false)));
        let run = Box::new(|server: &mut Server| -> Deliver {
            let result = script(server);
            Box::new(|| _ = reply.send(result))
        });
        if self.open.load(Relaxed) {
            let _ = self.queue.send(Job { claimed: claimed.clone(), run });
        }
        (replied, claimed)
    }
}

impl Driver {
    pub async fn run(mut self) {
        loop {
            if self.connect().await {
                self.open.store(true, Relaxed);
                self.serve().await;
            }
            self.open.store(false, Relaxed);
            while self.jobs.try_recv().is_ok() {}
            sleep(Duration::from_millis(RETRY)).await;
        }
    }

    async fn connect(&self) -> bool {
        if self.path.is_reset() {
            return false;
        }
        let ping = self.path.send(Vec::new(), None);
        sleep_until(self.path.recorder.instant(ping.returns.min(ping.sent + STALL))).await;
        ping.returns <= ping.sent + STALL
    }

    /// Sends batches over one connection, until it fails.
    async fn serve(&mut self) {
        let (path, mut in_flight) = (&self.path, VecDeque::<Batch>::new());
        loop {
            let now = path.recorder.now();
            for batch in in_flight.iter_mut().filter(|it| it.arrives <= now) {
                let run = |job: Job| (job.run)(&mut path.server.lock());
                batch.replies.extend(batch.jobs.drain(..).map(run));
            }
            while let Some(batch) = in_flight.pop_front_if(|it| it.returns <= now) {
                batch.replies.into_iter().for_each(|deliver| deliver());
            }
            if in_flight.front().is_some_and(|it| it.sent + STALL <= now) {
                return;
            }
            let times = in_flight.iter().flat_map(|it| [it.arrives, it.returns, it.sent + STALL]);
            let next = times.filter(|at| *at > now).min();
            let mut jobs = Vec::new();
            tokio::select! {
                biased;
                _ = self.jobs.recv_many(&mut jobs, 128), if in_flight.len() < MAX_IN_FLIGHT => {
                    jobs.retain(|job| !job.claimed.swap(true, Relaxed));
                    if path.is_reset() {
                        return;
                    }
                    in_flight.push_back(path.send(jobs, in_flight.back()));
                }
                () = sleep_until(path.recorder.instant(next.unwrap_or(now))), if next.is_some() => {}
                else => return,
            }
        }
    }
}

impl Path {
    /// Settles when a batch arrives and when its reply does, neither before those of the one `ahead`.
    fn send(&self, jobs: Vec<Job>, ahead: Option<&Batch>) -> Batch {
        let sent = self.recorder.now();
        let delay = self.network.during(self.replica, sent, sent).find_map(|fault| match fault {
            FaultKind::Delay(most) => Some(most),
            FaultKind::Silence | FaultKind::Reset => None,
        });
        let (there, back) = match delay {
            Some(most) => (fastrand::u64(..=most), fastrand::u64(..=most)),
            None => [(0, 1), (1, 0)][fastrand::usize(..2)],
        };
        let unless_cut = |at| if self.network.is_cut(self.replica, sent, at) { NEVER } else { at };
        let arrives = unless_cut((sent + there).max(ahead.map_or(0, |it| it.arrives)));
        let returns = unless_cut((sent + there + back).max(ahead.map_or(0, |it| it.returns)));
        Batch { jobs, replies: Vec::new(), sent, arrives, returns }
    }

    fn is_reset(&self) -> bool {
        let now = self.recorder.now();
        self.network.during(self.replica, now, now).any(|fault| fault == FaultKind::Reset)
    }
}
