use siphasher::sip128::SipHasher13;

/// A counter's name: a 128-bit hash, so that its size does not depend on what callers send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(pub [u64; 2]);

impl Key {
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let whole = u128::from_be_bytes(bytes);
        Self([(whole >> 64) as u64, whole as u64])
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.0[0]) << 64 | u128::from(self.0[1])).to_be_bytes()
    }

    /// Another key, which only the holder of `secret` can tell from this one.
    pub fn rekey(self, secret: &Secret) -> Self {
        secret.hash(&self.to_bytes())
    }

    /// One of the counters of this descriptor. `tag` tells its limits apart without a second hash.
    pub fn with(self, tag: Self) -> Self {
        Self([self.0[0] ^ tag.0[0], self.0[1] ^ tag.0[1]])
    }
}

/// Keys the hash, so that callers can neither aim at another's counter nor crowd one table.
#[derive(Clone, Copy)]
pub(crate) struct Secret(pub [u8; 16]);

impl Secret {
    /// For hashes that must be the same in every process.
    pub const NONE: Self = Self([0; 16]);

    fn hash(&self, bytes: &[u8]) -> Key {
        let hash = SipHasher13::new_with_key(&self.0).hash(bytes);
        Key([hash.h1, hash.h2])
    }

    pub fn random() -> Self {
        Self(random_bytes())
    }
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    if cfg!(test) {
        // A simulation seeds this generator, so that its runs can be repeated.
        fastrand::fill(&mut bytes);
    } else {
        getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    }
    bytes
}

/// The parts that identify a counter. Each has its length in front, so no two lists run together.
pub(crate) struct Identity {
    /// Hashing one slice is much faster than hashing its pieces.
    short: [u8; 128],
    length: usize,
    /// All of it, once it outgrows `short`.
    long: Vec<u8>,
}

impl Default for Identity {
    fn default() -> Self {
        Self { short: [0; _], length: 0, long: Vec::new() }
    }
}

impl Identity {
    pub fn push(&mut self, part: &[u8]) {
        self.push_marked(part, false);
    }

    /// Adds a part that stands for many values, and that no value can imitate.
    pub fn push_shared(&mut self, part: &[u8]) {
        self.push_marked(part, true);
    }

    fn push_marked(&mut self, part: &[u8], mark: bool) {
        let prefix = ((part.len() as u32) << 1 | u32::from(mark)).to_le_bytes();
        let start = self.length;
        self.length += prefix.len() + part.len();
        if let Some((head, tail)) =
            self.short.get_mut(start..self.length).and_then(|it| it.split_first_chunk_mut())
        {
            *head = prefix;
            tail.copy_from_slice(part);
        } else {
            self.long.extend_from_slice(self.short.get(..start).unwrap_or_default());
            self.long.extend(prefix);
            self.long.extend_from_slice(part);
        }
    }

    pub fn hash(&self, secret: &Secret) -> Key {
        secret.hash(self.short.get(..self.length).unwrap_or(&self.long))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_counts_at_every_length() {
        let mut seen = std::collections::HashSet::new();
        for (length, first, last) in
            (0..300).flat_map(|n| [(n, b"a", b"a"), (n, b"b", b"a"), (n, b"a", b"b")])
        {
            let mut identity = Identity::default();
            [first, &vec![0; length][..], last].iter().for_each(|part| identity.push(part));
            assert!(seen.insert(identity.hash(&Secret::NONE)));
        }
    }
}
