//! The string that stands for a call's leases.
//!
//! It names every counter and entry itself, so any replica can release it without a table of leases.
//! The entries' ids cannot be guessed, and a keyed checksum catches any change.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use smallvec::SmallVec;
use subtle::ConstantTimeEq;

use crate::store::{Action, Identity, Key, LeaseShape, Op, Secret, Shape};
use crate::time::{Period, UnixTime};

/// A counter's key, and the id, expiry and count of the entry in it. A controller's request has the
/// controller's tag, its number, no expiry and its replica in their places.
const WORDS_PER_ENTRY: usize = 5;
/// How many secrets open a lease: the shared store's may change when it restarts.
const SECRETS_KEPT: usize = 4;

/// The operations that free leases.
pub(crate) type Releases = SmallVec<Op<'static>, 1>;

/// What a lease holds.
#[derive(Default)]
pub(super) struct Lease {
    pub releases: Releases,
    pub requests: SmallVec<RequestId, 1>,
}

/// A request that a controller counts as under way.
#[derive(Clone, Copy)]
pub(crate) struct RequestId {
    pub controller: Key,
    pub replica: u64,
    pub number: u64,
}

/// Writes leases with the newest of its secrets, and reads them with any.
pub(crate) struct Signer(ArcSwap<Vec<Secret>>);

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

impl Signer {
    pub fn new(secret: Secret) -> Self {
        Self(ArcSwap::from_pointee(vec![secret]))
    }

    pub fn secret(&self) -> Secret {
        self.0.load()[0]
    }

    pub fn adopt(&self, secret: Secret) {
        let earlier = self.0.load();
        if earlier[0].0 != secret.0 {
            let others = earlier.iter().filter(|it| it.0 != secret.0).copied();
            self.0.store(
                Vec::from_iter(std::iter::once(secret).chain(others).take(SECRETS_KEPT)).into(),
            );
        }
    }

    /// The lease for the operations that opened an entry and for these requests, if there are any.
    pub(super) fn grant<P>(&self, ops: &[Op<P>], requests: &[RequestId]) -> Option<String> {
        let mut words = SmallVec::<u64, WORDS_PER_ENTRY>::new();
        for op in ops {
            if let (Shape::Leases(shape), Some(expires)) = (op.shape, op.outcome.expires) {
                words.extend([op.key.0[0], op.key.0[1], shape.id, expires.as_micros(), op.cost]);
            }
        }
        for &RequestId { controller: Key([high, low]), replica, number } in requests {
            words.extend([high, low, number, 0, replica]);
        }
        words.first()?;
        let mut bytes: SmallVec<u8, 64> =
            words.iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes.extend(checksum(&bytes, &self.secret()));
        Some(URL_SAFE_NO_PAD.encode(bytes))
    }

    /// What a lease holds, unless it was never granted.
    pub(super) fn read(&self, text: &[u8]) -> Option<Lease> {
        let bytes = URL_SAFE_NO_PAD.decode(text.trim_ascii()).ok()?;
        let (body, sum) = bytes.split_last_chunk::<16>()?;
        self.0.load().iter().find(|secret| checksum(body, secret).ct_eq(sum).into())?;
        let mut lease = Lease::default();
        for entry in body.as_chunks().0.as_chunks::<WORDS_PER_ENTRY>().0 {
            match entry.map(u64::from_le_bytes) {
                [high, low, number, 0, replica] => {
                    lease.requests.push(RequestId { controller: Key([high, low]), replica, number })
                }
                [high, low, id, expires, count] => {
                    let shape = LeaseShape {
                        capacity: 0,
                        lifetime: Period::ZERO,
                        id,
                        behind_waiters: false,
                    };
                    let action = Action::Release { expires: UnixTime::from_micros(expires) };
                    lease.releases.push(Op::new(
                        Key([high, low]),
                        Shape::Leases(shape),
                        action,
                        count,
                    ));
                }
            }
        }
        Some(lease)
    }
}

fn checksum(body: &[u8], secret: &Secret) -> [u8; 16] {
    // No counter's identity starts with a shared part.
    let mut identity = Identity::default();
    identity.push_shared(body);
    identity.hash(secret).to_bytes()
}
