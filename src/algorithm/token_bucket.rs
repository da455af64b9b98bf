//! A bucket that starts full and refills continuously. The meter holds the tokens that are
//! missing, so a key that was never seen needs no state, and a larger bucket keeps what was used.

use crate::store::{MeterShape, Shape};
use crate::time::Period;

pub(super) fn shape(limit: u64, window: Period, burst: Option<u64>) -> Shape<'static> {
    let capacity = burst.filter(|_| limit > 0).unwrap_or(limit);
    Shape::Meter(MeterShape { capacity, drain: limit, per: window, max_wait: None })
}
