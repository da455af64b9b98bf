//! A fixed window whose count fades over the next one, as if its hits had come evenly.

use crate::store::{Expiry, LedgerShape, Shape};
use crate::time::Period;

pub(super) fn shape(limit: u64, window: Period) -> Shape<'static> {
    let expiry = Expiry::Aligned { period: window, slices: 1 };
    Shape::Ledger(LedgerShape { capacity: limit, expiry, fade: window })
}
