//! The least that a store can be: one map under one lock, which answers a moment later. It shows that
//! the limiter needs nothing of a store but [`Store`].

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use parking_lot::Mutex;

use super::{in_turn, slot::Slot};
use crate::store::{Action, Failure, Key, Op, Store, refused};
use crate::time::{ClockExt, ManualClock};

pub(crate) struct NaiveStore {
    slots: Mutex<HashMap<Key, Slot>>,
    clock: ManualClock,
}

impl NaiveStore {
    pub fn new(clock: ManualClock) -> Self {
        Self { slots: Mutex::default(), clock }
    }

    fn run<P>(&self, ops: &mut [Op<P>]) {
        let (mut slots, now) = (self.slots.lock(), self.clock.time());
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (index, op) in ops.iter().enumerate() {
            by_key.entry(op.key).or_default().push((op.key, op.action == Action::Charge, index));
        }
        let mut counters = Vec::new();
        for (key, twins) in &mut by_key {
            twins.sort();
            let mut counter = slots.entry(*key).or_default().open(&ops[twins[0].2].shape, now);
            in_turn(ops, twins, |op, ahead| counter.judge(op, ahead));
            counters.push(counter);
        }
        let refused = refused(ops);
        for ((key, twins), mut counter) in by_key.into_iter().zip(counters) {
            in_turn(ops, &twins, |op, ahead| counter.settle(op, ahead, refused));
            slots.insert(key, Slot::pack(counter.state));
        }
    }
}

impl Store for NaiveStore {
    async fn apply<P: Copy + Send + Sync>(
        &self,
        ops: &mut [Op<'_, P>],
        _: Option<Duration>,
    ) -> Result<(), Failure> {
        tokio::task::yield_now().await;
        self.run(ops);
        Ok(())
    }

    fn apply_detached(&self, ops: &mut [Op<'static>]) {
        self.run(ops);
    }
}
