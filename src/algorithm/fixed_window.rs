//! One count for each window; all of it expires when the window ends.

use crate::store::{Expiry, Identity, LedgerShape, Shape};
use crate::time::{Calendar, Period};

/// Where windows start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Align {
    /// At multiples of their length since the Unix epoch.
    Clock,
    /// At a key's first hit.
    FirstHit,
    Calendar(Calendar),
}

pub(super) fn shape(limit: u64, window: Period, align: &Align) -> Shape<'_> {
    let expiry = match align {
        Align::Clock => Expiry::Aligned { period: window, slices: 1 },
        Align::FirstHit => Expiry::WithOpenEntry(window),
        Align::Calendar(calendar) => Expiry::Calendar(calendar),
    };
    Shape::Ledger(LedgerShape { capacity: limit, expiry, fade: Period::ZERO })
}

impl Align {
    pub(super) fn identify(&self, identity: &mut Identity) {
        match self {
            Self::Clock => identity.push(b"clock"),
            Self::FirstHit => identity.push(b"first_hit"),
            Self::Calendar(calendar) => {
                identity.push(b"calendar");
                identity.push(calendar.zone.iana_name().unwrap_or_default().as_bytes());
            }
        }
    }
}
