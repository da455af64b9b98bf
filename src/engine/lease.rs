//! The string that stands for a call's leases.
//!
//! It names every counter and entry itself, so any replica can release it without a table of leases.
//! The entries' ids cannot be guessed, and a checksum catches any change.
//!
//! On a shared store the checksum has no secret, so a signature comes between the entries and it. A
//! replica that has just started or been cut off may not know the secret of that. The store then still
//! gets the entries of a short lease, and their ids alone prove them.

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
/// The most entries that a lease may have without a known signature.
const MOST_UNSIGNED: usize = 16;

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

/// Writes and reads leases.
pub(crate) struct Signer {
    pub checksum_secret: Secret,
    /// The secret that replicas share, and the one before it. There is none without other replicas.
    shared: Option<ArcSwap<[Secret; 2]>>,
}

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
    pub fn new(checksum_secret: Secret, has_peers: bool) -> Self {
        Self {
            checksum_secret,
            shared: has_peers.then(|| ArcSwap::from_pointee([Secret::random(); 2])),
        }
    }

    pub fn shared_secret(&self) -> Option<Secret> {
        Some(self.shared.as_ref()?.load()[0])
    }

    pub fn adopt(&self, secret: Secret) {
        if let Some(shared) = self.shared.as_ref().filter(|it| it.load()[0].0 != secret.0) {
            shared.store([secret, shared.load()[0]].into());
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
        for secret in self.shared_secret().into_iter().chain([self.checksum_secret]) {
            bytes.extend(checksum(&bytes, &secret));
        }
        Some(URL_SAFE_NO_PAD.encode(bytes))
    }

    /// What a lease holds, unless it was never granted.
    pub(super) fn read(&self, text: &[u8]) -> Option<Lease> {
        let bytes = URL_SAFE_NO_PAD.decode(text.trim_ascii()).ok()?;
        let body = checked(&bytes, &self.checksum_secret)?;
        let entries = body.as_chunks().0.as_chunks::<WORDS_PER_ENTRY>().0;
        let is_signed = self
            .shared
            .as_ref()
            .is_none_or(|it| it.load().iter().any(|it| checked(body, it).is_some()));
        if !is_signed && entries.len() > MOST_UNSIGNED {
            return None;
        }
        let mut lease = Lease::default();
        for entry in entries {
            match entry.map(u64::from_le_bytes) {
                [_, _, _, 0, _] if !is_signed => {}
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

/// What comes before a checksum that is right.
fn checked<'a>(bytes: &'a [u8], secret: &Secret) -> Option<&'a [u8]> {
    let (body, sum) = bytes.split_last_chunk::<16>()?;
    bool::from(checksum(body, secret).ct_eq(sum)).then_some(body)
}

fn checksum(body: &[u8], secret: &Secret) -> [u8; 16] {
    // No counter's identity starts with a shared part.
    let mut identity = Identity::default();
    identity.push_shared(body);
    identity.hash(secret).to_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease_of(signer: &Signer, entries: u64) -> String {
        let shape =
            LeaseShape { capacity: 1, lifetime: Period::SECOND, id: 7, behind_waiters: false };
        let mut op = Op::new(Key::default(), Shape::Leases(shape), Action::Charge, 1);
        op.outcome.expires = Some(UnixTime::from_micros(1));
        let request = RequestId { controller: Key::default(), replica: 1, number: 2 };
        signer.grant(&vec![op; entries as usize - 1], &[request]).unwrap()
    }

    #[test]
    fn without_the_shared_secret_only_a_short_lease_is_read_and_none_of_its_requests() {
        let [one, other] = [(); 2].map(|()| Signer::new(Secret::NONE, true));
        let read = |entries| {
            let lease = other.read(lease_of(&one, entries).as_bytes())?;
            Some((lease.releases.len(), lease.requests.len()))
        };
        assert_eq!([16, 17].map(read), [Some((15, 0)), None]);
        other.adopt(one.shared_secret().unwrap());
        other.adopt(Secret::random());
        assert_eq!([16, 17].map(read), [Some((15, 1)), Some((16, 1))]);
    }

    #[test]
    fn replicas_that_sign_and_earlier_ones_read_each_others_leases() {
        let [signing, earlier] = [true, false].map(|signs| Signer::new(Secret::NONE, signs));
        for (writer, reader) in [(&signing, &earlier), (&earlier, &signing)] {
            assert_eq!(reader.read(lease_of(writer, 3).as_bytes()).unwrap().releases.len(), 2);
        }
    }
}
