//! Every hit counts for exactly one window, so no span of that length holds more than the limit.

use crate::store::{Expiry, LedgerShape, Shape};
use crate::time::Period;

pub(super) fn shape(limit: u64, window: Period) -> Shape<'static> {
    Shape::Ledger(LedgerShape {
        capacity: limit,
        expiry: Expiry::After(window),
        fade: Period::ZERO,
    })
}
