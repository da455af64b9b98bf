//! One call's operations, on however many servers they lie.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::script::{self, APPLY};
use super::{Failure, RedisStore, lane::Job, routes::Routes, tag_of};
use crate::store::{Action, Expiry, Key, LedgerShape, Op, Shape, Vote, WhenRefused, refused};
use crate::time::{ClockExt, Period};

impl RedisStore {
    /// Judges and charges a call's operations, and fills in their outcomes.
    ///
    /// On one server that is one step. Where they lie apart, each that fits is charged at once, and
    /// taken back if the call turns out refused. Other calls may be refused meanwhile, but no limit
    /// is ever exceeded.
    pub(super) async fn apply_until<P: Copy>(
        &self,
        ops: &mut [Op<'_, P>],
        deadline: Instant,
    ) -> Result<(), Failure> {
        let Some(first) = ops.first() else { return Ok(()) };
        if ops.iter().all(|op| self.place(op) == self.place(first)) {
            return self.apply_together(ops, deadline).await;
        }
        Box::pin(self.apply_and_undo(ops, deadline)).await
    }

    async fn apply_and_undo<P: Copy>(
        &self,
        ops: &mut [Op<'_, P>],
        deadline: Instant,
    ) -> Result<(), Failure> {
        let mut alone: Vec<_> = ops.iter().map(|op| Op { vote: Vote::Abstain, ..*op }).collect();
        let applied = self.apply_apart(&mut alone, deadline).await;
        ops.iter_mut()
            .zip(alone)
            .for_each(|(op, alone)| (op.outcome, op.arrears) = (alone.outcome, alone.arrears));
        let failure = applied
            .iter()
            .find(|it| **it == Err(Failure::Unknown))
            .or(applied.iter().find(|it| it.is_err()))
            .copied();
        if failure.is_none() && !refused(ops) {
            return Ok(());
        }

        let excess = |op: &Op<P>| {
            op.action == Action::Charge
                && op.cost > 0
                && !op.outcome.over
                && (failure.is_some() || op.when_refused != WhenRefused::Always)
        };
        let places: Vec<_> =
            (0..ops.len()).filter(|&index| applied[index].is_ok() && excess(&ops[index])).collect();
        let undo = |op: &Op<P>| Action::Release { expires: op.outcome.expires.unwrap_or_default() };
        let mut undoing: Vec<_> = places
            .iter()
            .map(|&index| {
                Op::new(ops[index].key, ops[index].shape, undo(&ops[index]), ops[index].cost)
            })
            .collect();
        let undone = self.apply_apart(&mut undoing, deadline).await;
        for ((index, undo), _) in
            places.into_iter().zip(undoing).zip(undone).filter(|(_, undone)| undone.is_ok())
        {
            let outcome = &mut ops[index].outcome;
            (outcome.used, outcome.reset_in, outcome.expires) =
                (undo.outcome.used, undo.outcome.reset_in, None);
        }
        failure.unwrap_or(Ok(()))
    }

    /// Sends all parts at once, and says for each operation how its part went.
    async fn apply_apart<P: Copy>(
        &self,
        ops: &mut [Op<'_, P>],
        deadline: Instant,
    ) -> Vec<Result<(), Failure>> {
        let mut order: Vec<_> = (0..ops.len()).collect();
        order.sort_by_key(|&index| self.place(&ops[index]));
        let mut sorted: Vec<_> = order.iter().map(|&index| ops[index]).collect();
        let parts = sorted.chunk_by_mut(|a, b| self.place(a) == self.place(b));
        let sent = join_all(parts.map(|part| async {
            std::iter::repeat_n(self.apply_together(part, deadline).await, part.len())
        }))
        .await;
        let mut applied = vec![Ok(()); ops.len()];
        for ((index, op), result) in order.into_iter().zip(sorted).zip(sent.into_iter().flatten()) {
            (ops[index], applied[index]) = (op, result);
        }
        applied
    }

    /// Operations can share a script if this is the same: their deployment, and on a cluster their key.
    fn place<P>(&self, op: &Op<P>) -> (usize, Option<Key>) {
        let per_second = matches!(
            op.shape,
            Shape::Ledger(LedgerShape {
                expiry: Expiry::Aligned { period: Period::SECOND, slices: 1 },
                fade: Period::ZERO,
                ..
            })
        );
        let deployment = if per_second { self.routes.len() - 1 } else { 0 };
        (deployment, self.routes[deployment].clustered().then_some(op.key))
    }

    async fn apply_together<P: Copy>(
        &self,
        ops: &mut [Op<'_, P>],
        deadline: Instant,
    ) -> Result<(), Failure> {
        let (routes, replied, claimed) = self.submit(ops);
        let outcomes = match timeout_at(deadline, replied).await {
            Ok(Ok(Err(Failure::Elsewhere))) => {
                timeout_at(deadline, Box::pin(self.chase(routes, ops)))
                    .await
                    .unwrap_or(Err(Failure::Unknown))
            }
            Ok(Ok(outcomes)) => outcomes,
            _ if claimed.swap(true, Relaxed) => Err(Failure::Unknown),
            _ => Err(Failure::NotApplied),
        };
        script::decode(&outcomes?, ops);
        Ok(())
    }

    /// Queues operations that share a place. They are sent even if nobody waits for the reply.
    pub(super) fn submit<P>(
        &self,
        ops: &[Op<P>],
    ) -> (&Routes, oneshot::Receiver<Result<Bytes, Failure>>, Arc<AtomicBool>) {
        let (routes, tag) = (&self.routes[self.place(&ops[0]).0], tag_of(ops[0].key));
        let ((reply, replied), claimed) = (oneshot::channel(), Arc::new(AtomicBool::new(false)));
        routes.with_master(tag, |node| {
            let lane = node.lane();
            if lane.is_open() {
                lane.submit(Job {
                    keys: ops.iter().map(|op| op.key).collect(),
                    arguments: script::encode(ops, self.shared.clock.time()),
                    claimed: claimed.clone(),
                    reply,
                });
            }
        });
        (routes, replied, claimed)
    }

    /// Follows a slot that has moved. With its one key, a script is never caught between two nodes.
    async fn chase<P: Copy>(&self, routes: &Routes, ops: &[Op<'_, P>]) -> Result<Bytes, Failure> {
        let call = script::encode(ops, self.shared.clock.time());
        let operands =
            |command| self.shared.with_operands(command, ops.iter().map(|op| op.key), &call);
        match routes.run::<Vec<u8>>(tag_of(ops[0].key), &APPLY, ops.len(), operands).await {
            Ok(reply) => script::split_reply(&mut reply.into(), ops.len()).ok_or(Failure::Foreign),
            Err(error) if error.code().is_some() => Err(Failure::NotApplied),
            Err(_) => Err(Failure::Unknown),
        }
    }
}
