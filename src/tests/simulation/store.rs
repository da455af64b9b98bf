//! Takes the place of `RedisStore`, and records what it is asked.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::oneshot;

use super::history::{Recorder, Request};
use super::{link::Link, server::Server};
use crate::store::redis::DEFAULT_TIMEOUT;
use crate::store::{Expiry, Failure, Key, LedgerShape, Op, Peers, Reply, Shape, Store};
use crate::store::{Receipt, RemoteStore, Secret, Synced, TableEdit, Unavailable};

tokio::task_local! {
    /// The call that is being decided, by its place in the history.
    pub static CALL: usize;
}

pub struct SimulatedStore {
    pub process: usize,
    pub link: Link,
    pub recorder: Recorder,
}

impl Store for SimulatedStore {
    async fn apply<P: Copy + Send + Sync>(
        &self,
        ops: &mut [Op<'_, P>],
        timeout: Option<Duration>,
    ) -> Result<(), Failure> {
        if ops.is_empty() {
            return Ok(());
        }
        let (request, replied, claimed) = self.submit(ops, CALL.try_get().ok());
        let timeout = timeout.map_or(DEFAULT_TIMEOUT, |it| it.min(DEFAULT_TIMEOUT));
        let result = match tokio::time::timeout(timeout, replied).await {
            Ok(Ok(applied)) => {
                for (op, applied) in ops.iter_mut().zip(applied) {
                    (op.outcome, op.arrears) = (applied.outcome, 0);
                }
                Ok(())
            }
            _ if claimed.swap(true, Relaxed) => Err(Failure::Unknown),
            _ => Err(Failure::NotApplied),
        };
        self.recorder.record(|history, now| history.requests[request].ended = Some((now, result)));
        result
    }

    fn apply_detached(&self, ops: &mut [Op<'static>]) {
        ops.chunks(1).for_each(|op| _ = self.submit(op, None));
    }

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }
}

impl RemoteStore for SimulatedStore {
    fn send(&self, op: Op<'static>) -> Receipt {
        let (_, replied, _) = self.submit(&[op], None);
        Box::pin(async { replied.await.is_ok() })
    }
}

impl Peers for SimulatedStore {
    fn read_overrides<'a>(&'a self, known: &'a str) -> Reply<'a, Option<HashMap<String, String>>> {
        let known = known.to_owned();
        self.run(move |server| server.read_overrides(&known))
    }

    fn edit_overrides<'a>(
        &'a self,
        edit: TableEdit,
        rows: &'a [(String, String)],
    ) -> Reply<'a, usize> {
        let rows = rows.to_vec();
        self.run(move |server| server.edit_overrides(edit, &rows))
    }

    fn sync<'a>(
        &'a self,
        controller: Key,
        replica: &'a str,
        report: &'a str,
        leader_state: &'a str,
    ) -> Reply<'a, Synced> {
        let [replica, report, state] = [replica, report, leader_state].map(str::to_owned);
        self.run(move |server| server.sync(controller, &replica, &report, &state))
    }

    fn share_secret(&self, offer: Secret) -> Reply<'_, Secret> {
        self.run(move |server| *server.secret.get_or_insert(offer))
    }

    fn exchange<'a>(
        &'a self,
        replica: u64,
        messages: &'a [(u64, Vec<u8>)],
    ) -> Reply<'a, Vec<Vec<u8>>> {
        let messages = messages.to_vec();
        self.run(move |server| server.exchange(replica, messages))
    }
}

impl SimulatedStore {
    fn submit<P>(
        &self,
        ops: &[Op<'_, P>],
        call: Option<usize>,
    ) -> (usize, oneshot::Receiver<Vec<Op<'static>>>, Arc<AtomicBool>) {
        let (mut ops, process) = (Vec::from_iter(ops.iter().map(owned)), self.process);
        let request = self.recorder.record(|history, submitted| {
            let (number, ops) = (history.requests.len(), ops.clone());
            history.requests.push(Request {
                process,
                call,
                submitted,
                ran: None,
                ended: None,
                ops,
            });
            call.into_iter().for_each(|call| history.calls[call].last_request = Some(number));
            number
        });
        let recorder = self.recorder.clone();
        let (replied, claimed) = self.link.submit(move |server| {
            server.apply(&mut ops);
            recorder.record(|history, now| {
                let request = &mut history.requests[request];
                (request.ran, request.ops) = (Some(now), ops.clone());
            });
            ops
        });
        (request, replied, claimed)
    }

    fn run<T: Send + 'static>(
        &self,
        script: impl FnOnce(&mut Server) -> T + Send + 'static,
    ) -> Reply<'_, T> {
        Box::pin(async {
            self.link.submit(script).0.await.map_err(|_| Unavailable("the link is cut".into()))
        })
    }
}

/// A copy that can outlive its caller, as the bytes that go to Redis do.
fn owned<P>(op: &Op<'_, P>) -> Op<'static> {
    let shape = match op.shape {
        Shape::Leases(shape) => Shape::Leases(shape),
        Shape::Meter(shape) => Shape::Meter(shape),
        Shape::Ledger(LedgerShape { capacity, expiry, fade }) => {
            let expiry = match expiry {
                Expiry::After(lifetime) => Expiry::After(lifetime),
                Expiry::WithOpenEntry(lifetime) => Expiry::WithOpenEntry(lifetime),
                Expiry::Aligned { period, slices } => Expiry::Aligned { period, slices },
                Expiry::Calendar(_) => unreachable!("no rule is drawn with a calendar"),
            };
            Shape::Ledger(LedgerShape { capacity, expiry, fade })
        }
    };
    Op {
        if_in_use: op.if_in_use,
        descriptor: op.descriptor,
        vote: op.vote,
        when_refused: op.when_refused,
        on_failure: op.on_failure,
        debt_ceiling: op.debt_ceiling,
        arrears: op.arrears,
        ..Op::new(op.key, shape, op.action, op.cost)
    }
}
