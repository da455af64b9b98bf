//! A request is logged when it ends, under the time when it began, so logs are slightly out of order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// How far back a line can be moved.
const HELD: usize = 100_000;

/// Sorts a stream. Items that come in order, as most do, skip the heap.
pub(super) struct Reorder<T> {
    in_order: VecDeque<T>,
    stragglers: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Default for Reorder<T> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), stragglers: BinaryHeap::new() }
    }
}

impl<T: Ord> Reorder<T> {
    /// Returns the earliest item, once it holds enough.
    pub fn push(&mut self, item: T) -> Option<T> {
        if self.in_order.back().is_none_or(|last| *last <= item) {
            self.in_order.push_back(item);
        } else {
            self.stragglers.push(Reverse(item));
        }
        (self.in_order.len() + self.stragglers.len() > HELD).then(|| self.pop()).flatten()
    }

    pub fn pop(&mut self) -> Option<T> {
        let straggler = self.stragglers.peek();
        self.in_order
            .pop_front_if(|first| straggler.is_none_or(|Reverse(other)| *first <= *other))
            .or_else(|| self.stragglers.pop().map(|Reverse(item)| item))
    }
}
