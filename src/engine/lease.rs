//! The string that stands for a call's leases.
//!
//! It names every counter and entry itself, so any replica can release it without a table of leases.
//! A keyed checksum makes it impossible to guess or to alter.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use smallvec::SmallVec;

use crate::store::{Action, Identity, Key, LeaseShape, Op, Secret, Shape};

/// A counter's key, and the expiry of the entry in it.
const WORDS_PER_ENTRY: usize = 3;

/// The lease for the operations that opened an entry, if any did.
pub(super) fn grant(ops: &[Op], secret: &Secret) -> Option<String> {
    let mut words = SmallVec::<[u64; 9]>::new();
    for op in ops.iter().filter(|op| op.outcome.expires > 0) {
        if let Shape::Leases(shape) = op.shape {
            words.extend(words.is_empty().then_some(shape.id));
            words.extend([op.key.0[0], op.key.0[1], op.outcome.expires]);
        }
    }
    words.first()?;
    let mut bytes: SmallVec<[u8; 72]> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    bytes.extend(checksum(&bytes, secret).to_le_bytes());
    Some(URL_SAFE_NO_PAD.encode(bytes))
}

/// The operations that release a lease, unless it was never granted.
pub(super) fn release_ops(lease: &[u8], secret: &Secret) -> Option<SmallVec<[Op<'static>; 1]>> {
    let bytes = URL_SAFE_NO_PAD.decode(lease.trim_ascii()).ok()?;
    let (body, sum) = bytes.split_last_chunk()?;
    if u128::from_le_bytes(*sum) != checksum(body, secret) {
        return None;
    }
    let (id, entries) = body.as_chunks().0.split_first()?;
    let shape = Shape::Leases(LeaseShape { capacity: 0, lifetime: 0, id: u64::from_le_bytes(*id) });
    let op = |entry: &[[u8; 8]; WORDS_PER_ENTRY]| {
        let [high, low, expires] = entry.map(u64::from_le_bytes);
        Op::new(Key([high, low]), shape, Action::Release { expires }, 0)
    };
    Some(entries.as_chunks().0.iter().map(op).collect())
}

fn checksum(body: &[u8], secret: &Secret) -> u128 {
    // No counter's identity starts with a shared part.
    let mut identity = Identity::default();
    identity.push_shared(body);
    let Key([high, low]) = identity.hash(secret);
    u128::from(high) << 64 | u128::from(low)
}
