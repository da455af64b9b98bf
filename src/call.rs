//! The question that the engine answers.

use std::time::Duration;

use smallvec::SmallVec;

use crate::time::Unit;

/// The most descriptors in a call.
pub const MAX_DESCRIPTORS: usize = 1_024;
/// The most entries in a descriptor.
pub const MAX_ENTRIES: usize = 64;

/// One question: may a request with these descriptors pass?
#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub(crate) domain: &'a [u8],
    pub(crate) descriptors: SmallVec<Descriptor<'a>, 2>,
    pub(crate) cost: u64,
    /// How long it may wait for a lease or for its turn.
    pub(crate) max_hold: Option<Duration>,
}

/// One thing to limit, named by a path through the policy's rules.
#[derive(Clone, Debug, Default)]
pub struct Descriptor<'a> {
    pub(crate) entries: SmallVec<Entry<'a>, 3>,
    pub(crate) cost: Option<u64>,
    pub(crate) refund: bool,
    pub(crate) limit: Option<RequestedLimit>,
}

/// One step of a descriptor. These are bytes, because HTTP headers need not be UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// What is named, such as `user`.
    pub key: &'a [u8],
    /// Which one, such as `ann`.
    pub value: &'a [u8],
}

/// A fixed-window limit that a descriptor brings, in place of the policy's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestedLimit {
    /// The hits that a window admits.
    pub size: u32,
    /// The unit of the window.
    pub unit: Unit,
    /// The window's length in units; 0 means 1.
    pub multiplier: u32,
}

/// A descriptor that tells Weir something, in place of asking for a limit. It always takes effect, and answers OK.
pub(crate) enum ControlDescriptor<'a> {
    Release(&'a [u8]),
    Report { controller: &'a [u8], sample: &'a [Entry<'a>] },
}

/// Why a call was not decided. It charged nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum InvalidCall {
    #[error("the domain is empty")]
    EmptyDomain,
    #[error("the request has no descriptors")]
    NoDescriptors,
    #[error("the request has more than {MAX_DESCRIPTORS} descriptors")]
    TooManyDescriptors,
    #[error("a descriptor has more than {MAX_ENTRIES} entries")]
    TooManyEntries,
}

impl<'a> Call<'a> {
    /// A call in `domain`, with no descriptors yet.
    pub fn new(domain: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { domain: domain.as_ref(), descriptors: SmallVec::new(), cost: 1, max_hold: None }
    }

    /// Adds a descriptor.
    #[must_use]
    pub fn descriptor(mut self, descriptor: Descriptor<'a>) -> Self {
        self.descriptors.push(descriptor);
        self
    }

    /// Sets the cost of each descriptor that states none. As in the protocol, 0 means 1.
    #[must_use]
    pub fn cost(mut self, cost: u64) -> Self {
        self.cost = cost.max(1);
        self
    }

    /// Refuses the call if it would wait for a lease or for its turn for longer than this.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.max_hold = Some(patience);
        self
    }

    pub(crate) fn check(&self) -> Result<(), InvalidCall> {
        if self.domain.is_empty() {
            return Err(InvalidCall::EmptyDomain);
        }
        if self.descriptors.is_empty() {
            return Err(InvalidCall::NoDescriptors);
        }
        InvalidCall::check_size(self.descriptors.iter().map(|descriptor| descriptor.entries.len()))
    }
}

impl InvalidCall {
    /// Checks the number of descriptors, and the number of entries in each.
    pub(crate) fn check_size(
        mut entries: impl ExactSizeIterator<Item = usize>,
    ) -> Result<(), Self> {
        if entries.len() > MAX_DESCRIPTORS {
            Err(Self::TooManyDescriptors)
        } else if entries.any(|count| count > MAX_ENTRIES) {
            Err(Self::TooManyEntries)
        } else {
            Ok(())
        }
    }
}

impl<'a> Descriptor<'a> {
    pub(crate) fn control(&self) -> Option<ControlDescriptor<'_>> {
        let (first, sample) = self.entries.split_first()?;
        match first.key {
            b"weir.release" => Some(ControlDescriptor::Release(first.value)),
            b"weir.report" => Some(ControlDescriptor::Report { controller: first.value, sample }),
            _ => None,
        }
    }

    /// The limit that it brings. A control descriptor has none.
    pub(crate) fn own_limit(&self) -> Option<RequestedLimit> {
        self.limit.filter(|_| self.control().is_none())
    }

    /// A descriptor of one entry.
    pub fn new(
        key: &'a (impl AsRef<[u8]> + ?Sized),
        value: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Self {
        Self::default().entry(key, value)
    }

    /// Adds an entry, one level further down.
    #[must_use]
    pub fn entry(
        mut self,
        key: &'a (impl AsRef<[u8]> + ?Sized),
        value: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Self {
        self.entries.push(Entry { key: key.as_ref(), value: value.as_ref() });
        self
    }

    /// Bills this cost, which is recorded even if the call is refused. A cost of 0 only looks.
    #[must_use]
    pub fn cost(mut self, cost: u64) -> Self {
        self.cost = Some(cost);
        self
    }

    /// Gives the cost back instead of charging it.
    #[must_use]
    pub fn refund(mut self) -> Self {
        self.refund = true;
        self
    }

    /// Applies this limit in place of the policy's rule.
    #[must_use]
    pub fn limit(mut self, limit: RequestedLimit) -> Self {
        self.limit = Some(limit);
        self
    }
}
