//! Learns how long leases are held, to tell a refused caller when one is likely to be released.
//!
//! A release names no limit, so the low bits of a lease's id name its place here.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::policy::Limit;
use crate::time::Period;

const PLACES: u64 = 1 << 12;

/// A moving average of how long before their expiry leases are released; 0 until one has been.
pub(super) struct HoldTimes(Box<[AtomicU64]>);

impl Default for HoldTimes {
    fn default() -> Self {
        Self((0..PLACES).map(|_| 0.into()).collect())
    }
}

impl HoldTimes {
    pub fn lease_id(random: u64, limit: &Limit, lifetime: Period) -> u64 {
        random - random % PLACES + place(limit, lifetime)
    }

    pub fn record(&self, lease_id: u64, early: Period) {
        let early = early.as_micros();
        let average = &self.0[(lease_id % PLACES) as usize];
        let known = Some(average.load(Relaxed)).filter(|it| *it > 0).unwrap_or(early);
        average.store(known - known / 8 + early / 8, Relaxed);
    }

    /// How long to wait for a lease that will expire in `expires_in`.
    pub fn wait(&self, limit: &Limit, lifetime: Period, expires_in: Period) -> Period {
        let age = lifetime.saturating_sub(expires_in);
        let wait = match self.0[place(limit, lifetime) as usize].load(Relaxed) {
            // With no release to go by, a lease is likely to last as long again.
            0 => age.max(Period::SECOND),
            // One that is overdue may be lost, but the others come back as usual.
            early => {
                let usual = lifetime.saturating_sub(Period::from_micros(early));
                if age < usual { usual - age } else { usual }
            }
        };
        wait.max(Period::MILLISECOND).min(expires_in)
    }
}

fn place(limit: &Limit, lifetime: Period) -> u64 {
    (limit.id.0[0] % PLACES + lifetime.as_micros() % (PLACES - 3)) % PLACES
}
