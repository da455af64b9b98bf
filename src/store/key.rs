use siphasher::sip128::SipHasher13;
use smallvec::SmallVec;

/// A counter's name: a 128-bit hash, so that its size does not depend on what callers send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(pub [u64; 2]);

impl Key {
    /// One of the counters of this descriptor. `tag` tells its limits apart without a second hash.
    pub fn with(self, tag: Self) -> Self {
        Self([self.0[0] ^ tag.0[0], self.0[1] ^ tag.0[1]])
    }
}

/// Keys the hash, so that callers can neither aim at another's counter nor crowd one table.
#[derive(Clone, Copy)]
pub(crate) struct Secret([u8; 16]);

impl Secret {
    /// For hashing what comes from the policy alone.
    pub const NONE: Self = Self([0; 16]);

    pub fn random() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
        Self(bytes)
    }
}

/// The parts that identify a counter. Each has its length in front, so no two lists run together.
#[derive(Default)]
pub(crate) struct Identity(SmallVec<[u8; 128]>);

impl Identity {
    pub fn push(&mut self, part: &[u8]) {
        self.push_marked(part, false);
    }

    /// Adds a part that stands for many values, and that no value can imitate.
    pub fn push_shared(&mut self, part: &[u8]) {
        self.push_marked(part, true);
    }

    fn push_marked(&mut self, part: &[u8], mark: bool) {
        let prefix = (part.len() as u32) << 1 | u32::from(mark);
        self.0.extend_from_slice(&prefix.to_le_bytes());
        self.0.extend_from_slice(part);
    }

    pub fn hash(&self, secret: &Secret) -> Key {
        let hash = SipHasher13::new_with_key(&secret.0).hash(&self.0);
        Key([hash.h1, hash.h2])
    }
}
