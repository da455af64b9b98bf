/// Which limit a counter belongs to. When memory is short, the limit that is growing pays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owner(pub u16);

impl Owner {
    /// Of a restored counter, until a call names it. In an operation, it leaves the owner as it is.
    pub const UNKNOWN: Self = Self(0);
    /// Of a restored counter whose limit was being evicted from.
    pub const OVERFLOW: Self = Self(2);
    /// Of the counters whose number the policy bounds, such as that of an exact value.
    pub const BOUNDED: Self = Self(1);
    /// The first of those that limits get one each.
    pub const FIRST: Self = Self(128);

    /// Of the limits that requests bring, which are told apart only by a hash.
    pub fn requested(hash: u64) -> Self {
        Self(3 + (hash % u64::from(Self::FIRST.0 - 3)) as u16)
    }
}
