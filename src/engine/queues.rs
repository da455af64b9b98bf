//! Callers who wait for a lease, in the order of their arrival.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use dashmap::DashMap;

use crate::store::Key;

/// A queue for each counter that somebody waits for.
#[derive(Default)]
pub(super) struct WaitQueues(DashMap<Key, Queue>);

#[derive(Default)]
struct Queue {
    /// By the numbers of their tickets.
    waiters: BTreeMap<u64, Option<Waker>>,
    /// A lease has been released since the first waiter last looked.
    freed: bool,
}

/// A place in a queue. Dropping it gives the place up.
pub(crate) struct Ticket<'a> {
    pub counter: Key,
    number: u64,
    queues: &'a WaitQueues,
}

impl WaitQueues {
    pub fn has_waiters(&self, counter: Key) -> bool {
        self.0.contains_key(&counter)
    }

    pub fn join(&self, counter: Key) -> Ticket<'_> {
        let waiters = &mut self.0.entry(counter).or_default().waiters;
        let number = waiters.last_key_value().map_or(0, |(last, _)| last + 1);
        waiters.insert(number, None);
        Ticket { counter, number, queues: self }
    }

    /// Tells the first waiter that a lease was released.
    pub fn wake(&self, counter: Key) {
        let first = self.0.get_mut(&counter).and_then(|mut queue| {
            queue.freed = true;
            queue.first_waker()
        });
        first.into_iter().for_each(Waker::wake);
    }
}

impl Queue {
    fn first_waker(&mut self) -> Option<Waker> {
        self.waiters.first_entry()?.into_mut().take()
    }

    fn is_first(&self, number: u64) -> bool {
        self.waiters.first_key_value().is_some_and(|(first, _)| *first == number)
    }
}

impl Ticket<'_> {
    pub async fn reach_front(&self) {
        self.until(|queue| queue.is_first(self.number)).await;
    }

    /// Only the first in a queue may wait for this.
    pub async fn lease_freed(&self) {
        self.until(|queue| std::mem::take(&mut queue.freed)).await;
    }

    fn until(&self, happened: impl Fn(&mut Queue) -> bool) -> impl Future<Output = ()> {
        poll_fn(move |cx| {
            let Some(mut queue) = self.queues.0.get_mut(&self.counter) else {
                return Poll::Ready(());
            };
            if happened(&mut queue) {
                return Poll::Ready(());
            }
            queue.waiters.insert(self.number, Some(cx.waker().clone()));
            Poll::Pending
        })
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut next = None;
        self.queues.0.remove_if_mut(&self.counter, |_, queue| {
            let was_first = queue.is_first(self.number);
            queue.waiters.remove(&self.number);
            next = was_first.then(|| queue.first_waker()).flatten();
            queue.waiters.is_empty()
        });
        next.into_iter().for_each(Waker::wake);
    }
}
