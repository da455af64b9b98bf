//! The string that stands for a call's leases.
//!
//! It names every counter and entry itself, so any replica can release it without a table of leases.
//! The entries' ids cannot be guessed, and a checksum catches any change.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use smallvec::SmallVec;
use subtle::ConstantTimeEq;

use crate::store::{Action, Identity, Key, LeaseShape, Op, Secret, Shape};
use crate::time::{Period, UnixTime};

/// A counter's key, and the id, expiry and count of the entry in it.
const WORDS_PER_ENTRY: usize = 5;

/// The operations that free leases.
pub(crate) type Releases = SmallVec<Op<'static>, 1>;

/// Makes ids that nobody can predict from others.
pub(super) struct Ids(Secret, AtomicU64);

impl Ids {
    pub fn new() -> Self {
        Self(Secret::random(), AtomicU64::new(0))
    }

    pub fn next(&self) -> u64 {
        Key([0, self.1.fetch_add(1, Relaxed)]).rekey(&self.0).0[0]
    }
}

/// The lease for the operations that opened an entry, if any did.
pub(super) fn grant<P>(ops: &[Op<P>], secret: &Secret) -> Option<String> {
    let mut words = SmallVec::<u64, WORDS_PER_ENTRY>::new();
    for op in ops {
        if let (Shape::Leases(shape), Some(expires)) = (op.shape, op.outcome.expires) {
            words.extend([op.key.0[0], op.key.0[1], shape.id, expires.as_micros(), op.cost]);
        }
    }
    words.first()?;
    let mut bytes: SmallVec<u8, 64> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    bytes.extend(checksum(&bytes, secret));
    Some(URL_SAFE_NO_PAD.encode(bytes))
}

/// The operations that release a lease, unless it was never granted.
pub(super) fn releases(lease: &[u8], secret: &Secret) -> Option<Releases> {
    let bytes = URL_SAFE_NO_PAD.decode(lease.trim_ascii()).ok()?;
    let (body, sum) = bytes.split_last_chunk::<16>()?;
    if !bool::from(checksum(body, secret).ct_eq(sum)) {
        return None;
    }
    let op = |entry: &[[u8; 8]; WORDS_PER_ENTRY]| {
        let [high, low, id, expires, count] = entry.map(u64::from_le_bytes);
        let shape = Shape::Leases(LeaseShape {
            capacity: 0,
            lifetime: Period::ZERO,
            id,
            behind_waiters: false,
        });
        Op::new(
            Key([high, low]),
            shape,
            Action::Release { expires: UnixTime::from_micros(expires) },
            count,
        )
    };
    Some(body.as_chunks().0.as_chunks().0.iter().map(op).collect())
}

fn checksum(body: &[u8], secret: &Secret) -> [u8; 16] {
    // No counter's identity starts with a shared part.
    let mut identity = Identity::default();
    identity.push_shared(body);
    identity.hash(secret).to_bytes()
}
