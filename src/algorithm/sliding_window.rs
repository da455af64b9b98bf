//! One count for each slice of the window; the window moves a slice at a time.

use crate::store::{Expiry, LedgerShape, Shape};
use crate::time::Period;

pub(crate) const DEFAULT_SLICES: u64 = 10;

/// The longest window times this still fits in 64 bits.
pub(crate) const MAX_SLICES: u64 = 3_600;

pub(super) fn shape(limit: u64, window: Period, slices: u64) -> Shape<'static> {
    let expiry = Expiry::Aligned { period: window, slices };
    Shape::Ledger(LedgerShape { capacity: limit, expiry, fade: Period::ZERO })
}
