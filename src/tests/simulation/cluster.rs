//! Performs a scenario's operations on real limiters.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::history::{CallRecord, Edit, History, Process, Recorder};
use super::link::{Link, Path};
use super::network::RECOVERY;
use super::scenario::{CallSpec, Cancel, Operation, OverrideSpec, Release, Scenario};
use super::store::{CALL, SimulatedStore};
use super::{Millis, server::Server};
use crate::limiter::Limiter;
use crate::store::{Fallback, MemoryStore};
use crate::{Call, Descriptor, Override, OverrideTarget, Policy};

/// The longest that a release takes through a link that is slow, but not cut.
pub const SLOW_RELEASE: Millis = 1_000;

struct Cluster {
    scenario: Arc<Scenario>,
    recorder: Recorder,
    server: Arc<Mutex<Server>>,
    replicas: Mutex<Vec<Arc<Replica>>>,
}

struct Replica {
    limiter: Limiter<Fallback<SimulatedStore>>,
    process: usize,
    version: AtomicUsize,
    ready: AtomicBool,
    killed: CancellationToken,
}

pub fn run(scenario: &Arc<Scenario>) -> History {
    // Delays come from this thread's generator, and in tests so do the limiters' secrets.
    fastrand::seed(scenario.seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let recorder = Recorder::start();
        let cluster = Arc::new(Cluster {
            scenario: scenario.clone(),
            server: Arc::new(Mutex::new(Server::new(recorder.clock(scenario.store_clock)))),
            recorder: recorder.clone(),
            replicas: Mutex::default(),
        });
        let (replicas, mut upkeep): (_, Vec<_>) =
            (0..scenario.clocks.len()).map(|replica| cluster.start(replica, 0)).unzip();
        *cluster.replicas.lock() = replicas;
        let mut tasks = Vec::new();
        for (at, operation) in &scenario.operations {
            sleep_until(recorder.instant(*at)).await;
            match operation.clone() {
                Operation::Call(spec) => tasks.push(tokio::spawn(cluster.clone().call(spec))),
                Operation::Override(spec) => tasks.push(tokio::spawn(cluster.clone().edit(spec))),
                Operation::Reload { replica } => cluster.reload(replica),
                Operation::RestartReplica { replica } => upkeep.push(cluster.restart(replica)),
                Operation::RestartStore => {
                    cluster.server.lock().restart();
                    recorder.record(|history, now| history.store_restarts.push(now));
                }
            }
        }
        let ended = timeout(Duration::from_secs(60), join_all(tasks)).await;
        ended.expect("a call never ended").into_iter().for_each(Result::unwrap);
        let last_fault = scenario.network.0.iter().map(|fault| fault.until).max();
        sleep_until(recorder.instant(last_fault.unwrap_or(0) + RECOVERY)).await;
        sleep(Duration::from_millis(2 * SLOW_RELEASE)).await;
        let history = recorder.record(|history, _| std::mem::take(history));
        // A task that panicked fails the run only if it is joined.
        cluster.replicas.lock().iter().for_each(|replica| replica.killed.cancel());
        join_all(upkeep).await.into_iter().for_each(Result::unwrap);
        history
    })
}

impl Cluster {
    fn start(&self, number: usize, version: usize) -> (Arc<Replica>, tokio::task::JoinHandle<()>) {
        let (scenario, recorder) = (&self.scenario, self.recorder.clone());
        let process = recorder.record(|history, started| {
            history.processes.push(Process { replica: number, started, ready: None, killed: None });
            history.processes.len() - 1
        });
        let (link, driver) = Link::new(Path {
            replica: number,
            network: scenario.network.clone(),
            server: self.server.clone(),
            recorder: recorder.clone(),
        });
        let clock = recorder.clock(scenario.clocks[number]);
        let shared = SimulatedStore { process, link, recorder: recorder.clone() };
        let store = Fallback::new(shared, MemoryStore::new(0, clock.clone()));
        let replica = Arc::new(Replica {
            limiter: Limiter::new(self.policy(version), scenario.settings.clone(), clock, store),
            process,
            version: version.into(),
            ready: false.into(),
            killed: CancellationToken::new(),
        });
        let it = replica.clone();
        let task = tokio::spawn(async move {
            let driver = tokio::spawn(driver.run());
            let upkeep = async {
                it.limiter.catch_up().await;
                it.ready.store(true, Relaxed);
                recorder.record(|history, now| history.processes[process].ready = Some(now));
                it.limiter.keep_up().await;
            };
            it.unless_killed(upkeep).await;
            driver.abort();
            assert!(driver.await.is_err_and(|it| it.is_cancelled()), "the link panicked");
        });
        (replica, task)
    }

    fn restart(&self, number: usize) -> tokio::task::JoinHandle<()> {
        let old = self.replica(number);
        old.killed.cancel();
        self.recorder.record(|history, now| history.processes[old.process].killed = Some(now));
        let (new, task) = self.start(number, old.version.load(Relaxed));
        self.replicas.lock()[number] = new;
        task
    }

    fn reload(&self, number: usize) {
        let replica = self.replica(number);
        replica.limiter.core.set_policy(self.policy(replica.version.fetch_add(1, Relaxed) + 1));
    }

    async fn call(self: Arc<Self>, spec: CallSpec) {
        let replica = self.ready_replica(spec.replica).await;
        let (max_hold, store_timeout) = limits_of(spec.deadline);
        let mut call = Call { max_hold, ..Call::new("test").cost(spec.cost) };
        for &(counter, cost) in &spec.descriptors {
            let key = &self.scenario.rules[counter.rule].key;
            call = call.descriptor(Descriptor { cost, ..Descriptor::new(key, counter.value) });
        }
        let number = self.recorder.record(|history, now| {
            history.calls.push(CallRecord {
                spec: spec.clone(),
                process: replica.process,
                started: now,
                ended: now,
                versions: [replica.version.load(Relaxed); 2],
                decision: None,
                released: None,
                last_request: None,
            });
            history.calls.len() - 1
        });
        let admit = CALL.scope(number, replica.limiter.admit(&call, store_timeout));
        let answer = replica.unless_killed(unless_cancelled(spec.cancel, admit)).await;
        let decision = answer.flatten().map(Result::unwrap);
        let lease = decision.as_ref().and_then(|it| it.lease.clone());
        self.recorder.record(|history, now| {
            let call = &mut history.calls[number];
            (call.ended, call.decision) = (now, decision);
            call.versions[1] = replica.version.load(Relaxed);
        });
        if let Some(lease) = lease {
            sleep(Duration::from_millis(spec.work)).await;
            self.release(number, &spec, &lease).await;
        }
    }

    async fn release(&self, call: usize, spec: &CallSpec, lease: &str) {
        let replica = self.ready_replica(spec.release_at).await;
        self.recorder
            .record(|history, now| history.calls[call].released = Some((now, replica.process)));
        let (limiter, (_, timeout)) = (&replica.limiter, limits_of(spec.deadline));
        let release = async {
            match spec.release {
                Release::Awaited => {
                    _ = limiter.release(lease.as_bytes(), crate::Outcome::Ok, timeout).await
                }
                Release::Detached => limiter.release_detached(lease.as_bytes(), None),
                Release::InCall => {
                    let call = Call::new("test").descriptor(Descriptor::new("weir.release", lease));
                    assert!(limiter.admit(&call, timeout).await.unwrap().admitted);
                }
            }
        };
        replica.unless_killed(unless_cancelled(spec.cancel, release)).await;
    }

    async fn edit(self: Arc<Self>, spec: OverrideSpec) {
        let replica = self.ready_replica(spec.replica).await;
        let key = &self.scenario.rules[spec.counter.rule].key;
        let target = OverrideTarget::new("test", [(key, spec.counter.value)]);
        let started = self.recorder.record(|_, now| now);
        let expires = spec.lifetime.map(|it| self.scenario.clocks[spec.replica] + started.ms + it);
        let expires_at = expires.map(|it| jiff::Timestamp::from_millisecond(it as i64).unwrap());
        let edit = async {
            let Some(limit) = spec.size else {
                return replica.limiter.remove_override(&target).await.is_ok();
            };
            replica.limiter.set_override(Override { target, limit, expires_at }).await.is_ok()
        };
        let confirmed = replica.unless_killed(edit).await == Some(true);
        self.recorder.record(|history, ended| {
            history.edits.push(Edit { spec, expires, started, ended, confirmed });
        });
    }

    fn policy(&self, version: usize) -> Policy {
        Policy::parse(&self.scenario.policy(version)).unwrap_or_else(|it| panic!("{it}"))
    }

    fn replica(&self, number: usize) -> Arc<Replica> {
        self.replicas.lock()[number].clone()
    }

    /// A server binds its ports once it has caught up.
    async fn ready_replica(&self, number: usize) -> Arc<Replica> {
        while !self.replica(number).ready.load(Relaxed) {
            sleep(Duration::from_millis(20)).await;
        }
        self.replica(number)
    }
}

impl Replica {
    async fn unless_killed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.killed.cancelled() => None,
            result = work => Some(result),
        }
    }
}

async fn unless_cancelled<T>(cancel: Cancel, work: impl Future<Output = T>) -> Option<T> {
    match cancel {
        Cancel::Never => Some(work.await),
        Cancel::After(wait) => timeout(Duration::from_millis(wait), work).await.ok(),
        Cancel::AfterPolls(polls) => {
            let (mut work, mut left) = (pin!(work), 0..polls);
            poll_fn(|cx| {
                left.next().map_or(Poll::Ready(None), |_| work.as_mut().poll(cx).map(Some))
            })
            .await
        }
    }
}

/// How long the server lets a call with this deadline be held, and wait for the store.
fn limits_of(deadline: Option<Millis>) -> (Option<Duration>, Option<Duration>) {
    let left = deadline.map(|it| Duration::from_millis(it - (it / 4).clamp(5, 100)));
    (left, left)
}
