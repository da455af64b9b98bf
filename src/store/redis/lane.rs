//! One thread's way to one server: a bounded queue, a connection, and a circuit breaker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{FuturesUnordered, StreamExt};
use redis::{Cmd, RedisError, RedisResult, Value, aio::MultiplexedConnection};
use smallvec::SmallVec;
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::unconstrained;

use super::dialer::Dialer;
use super::script::{APPLY, split_reply};
use super::{Failure, Shared};
use crate::store::Key;

const MAX_QUEUED: usize = 20_000;
/// A script blocks Redis while it runs, so batches stay short.
const MAX_BATCH: usize = 128;
/// More than one batch is under way, so that Redis and this thread both have work.
const MAX_IN_FLIGHT: usize = 4;
const RETRY: Duration = Duration::from_millis(200);

pub(super) struct Lane {
    queue: mpsc::Sender<Job>,
    open: Arc<AtomicBool>,
}

/// The operations of one call that go to one script.
pub(super) struct Job {
    pub keys: SmallVec<Key, 2>,
    pub arguments: Vec<u8>,
    /// Set by whoever is first: the lane as it sends, or the caller as it gives up.
    pub claimed: Arc<AtomicBool>,
    pub reply: oneshot::Sender<Result<Bytes, Failure>>,
}

struct Driver {
    dialer: Arc<Dialer>,
    shared: Arc<Shared>,
    /// Whether the keys of one script must share a hash tag.
    clustered: bool,
    open: Arc<AtomicBool>,
}

impl Lane {
    pub fn start(
        runtime: &tokio::runtime::Handle,
        dialer: Arc<Dialer>,
        shared: Arc<Shared>,
        clustered: bool,
    ) -> Self {
        let ((queue, jobs), open) = (mpsc::channel(MAX_QUEUED), Arc::new(AtomicBool::new(true)));
        runtime.spawn(Driver { dialer, shared, clustered, open: open.clone() }.run(jobs));
        Self { queue, open }
    }

    pub fn is_open(&self) -> bool {
        self.open.load(Relaxed)
    }

    /// A job that finds no room is dropped, which its caller sees at once.
    pub fn submit(&self, job: Job) {
        let _ = self.queue.try_send(job);
    }
}

impl Driver {
    async fn run(self, mut jobs: mpsc::Receiver<Job>) {
        while !jobs.is_closed() {
            if let Err(error) = self.serve(&mut jobs).await {
                self.open.store(false, Relaxed);
                self.shared.note_failure(&self.dialer.endpoint, &error);
                // Dropping what is queued tells its callers that it was never sent.
                let refuse = async { while jobs.recv().await.is_some() {} };
                let _ = tokio::time::timeout(RETRY, refuse).await;
            }
        }
    }

    /// Sends batches over a new connection, until one fails.
    async fn serve(&self, jobs: &mut mpsc::Receiver<Job>) -> RedisResult<()> {
        let mut connection = self.dialer.dial().await?;
        // A frozen server accepts connections too.
        match redis::cmd("PING").exec_async(&mut connection).await {
            Err(error) if error.code() != Some("NOPERM") => return Err(error),
            _ => {}
        }
        self.open.store(true, Relaxed);
        // A cancellation must not overtake its call, so batches start in order: on this task, and
        // without a budget that could make one yield first.
        let mut in_flight = FuturesUnordered::new();
        loop {
            let mut batch = Vec::new();
            tokio::select! {
                biased;
                Some(sent) = in_flight.next() => sent?,
                count = jobs.recv_many(&mut batch, MAX_BATCH), if in_flight.len() < MAX_IN_FLIGHT => {
                    if count == 0 {
                        in_flight.count().await;
                        return Ok(());
                    }
                    batch.retain(|job| !job.claimed.swap(true, Relaxed));
                    in_flight.push(unconstrained(self.send(connection.clone(), batch)));
                }
            }
        }
    }

    async fn send(
        &self,
        mut connection: MultiplexedConnection,
        mut batch: Vec<Job>,
    ) -> RedisResult<()> {
        let tag =
            |job: &Job| job.keys.first().filter(|_| self.clustered).map(|key| super::tag_of(*key));
        batch.sort_by_key(tag);
        let mut scripts: Vec<Vec<Job>> = Vec::new();
        for job in batch {
            match scripts.last_mut().filter(|jobs| tag(&jobs[0]) == tag(&job)) {
                Some(jobs) => jobs.push(job),
                None => scripts.push(vec![job]),
            }
        }
        // Only a script that Redis says it does not know is sent again, since that one did not run.
        let mut in_full = false;
        while !scripts.is_empty() {
            let mut pipeline = redis::Pipeline::with_capacity(scripts.len());
            scripts.iter().for_each(|jobs| _ = pipeline.add_command(self.command(jobs, in_full)));
            let replies = connection.send_packed_commands(&pipeline, 0, scripts.len()).await?;
            let mut trouble = Ok(());
            for (jobs, reply) in std::mem::take(&mut scripts).into_iter().zip(replies) {
                match reply.extract_error() {
                    Ok(reply) => deliver(jobs, reply),
                    Err(error) if error.code() == Some("NOSCRIPT") && !in_full => {
                        scripts.push(jobs)
                    }
                    Err(error) if is_redirect(&error) => fail(jobs, Failure::Elsewhere),
                    Err(error) => {
                        fail(jobs, Failure::NotApplied);
                        trouble = Err(error);
                    }
                }
            }
            trouble?;
            in_full = true;
        }
        Ok(())
    }

    fn command(&self, jobs: &[Job], in_full: bool) -> Cmd {
        let keys = || jobs.iter().flat_map(|job| &job.keys).copied();
        let arguments = jobs.iter().map(|job| &job.arguments[..]).collect::<Vec<_>>().concat();
        self.shared.with_operands(APPLY.command(keys().count(), in_full), keys(), &arguments)
    }
}

pub(super) fn is_redirect(error: &RedisError) -> bool {
    matches!(error.code(), Some("MOVED" | "ASK" | "TRYAGAIN"))
}

fn deliver(jobs: Vec<Job>, reply: Value) {
    let Value::BulkString(reply) = reply else { return };
    let mut reply = Bytes::from(reply);
    for job in jobs {
        let _ = job.reply.send(split_reply(&mut reply, job.keys.len()).ok_or(Failure::Foreign));
    }
}

fn fail(jobs: Vec<Job>, failure: Failure) {
    jobs.into_iter().for_each(|job| _ = job.reply.send(Err(failure)));
}
