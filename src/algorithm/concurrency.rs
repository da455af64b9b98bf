//! A count of open leases. Each is an entry of its own, which is released once or expires.

use crate::store::{LeaseShape, Shape};
use crate::time::Period;

pub(crate) const DEFAULT_LEASE: Period = Period::from_secs(60);

pub(super) fn shape(limit: u64, lease: Period) -> Shape<'static> {
    Shape::Leases(LeaseShape { capacity: limit, lifetime: lease, id: 0, behind_waiters: false })
}
