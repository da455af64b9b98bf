//! A count of open leases. Each is an entry of its own, which is released once or expires.

use crate::store::{LeaseShape, Shape};
use crate::time::{Micros, SECOND};

pub(crate) const DEFAULT_LEASE: Micros = 60 * SECOND;

pub(super) fn shape(limit: u64, lease: Micros) -> Shape<'static> {
    Shape::Leases(LeaseShape { capacity: limit, lifetime: lease, id: 0 })
}
