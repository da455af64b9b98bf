//! A queue that hits leave evenly. A hit's turn comes when the meter has drained all before it.

use crate::store::{MeterShape, Shape};
use crate::time::Period;

/// Who waits for a hit's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Server,
    Caller,
}

pub(super) fn shape(
    limit: u64,
    window: Period,
    queue: Option<u64>,
    wait: Wait,
    max_hold: Option<Period>,
) -> Shape<'static> {
    // The hit that left last is still draining, though it does not wait.
    let capacity = if limit == 0 { 0 } else { queue.unwrap_or(limit) + 1 };
    // Envoy admits a request whose call times out, so a turn past the deadline is refused.
    let max_wait = max_hold.filter(|_| wait == Wait::Server);
    Shape::Meter(MeterShape { capacity, drain: limit, per: window, max_wait })
}
