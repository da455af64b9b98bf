use crate::call::{Call, Descriptor, Entry};

type Entries = Vec<(Box<[u8]>, Box<[u8]>)>;

/// What one request is limited by.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Descriptors {
    each: Vec<Entries>,
    cost: u64,
}

impl Descriptors {
    /// None, so no limit applies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a descriptor, from its keys and values.
    pub fn with(
        mut self,
        entries: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Self {
        let owned =
            entries.into_iter().map(|(key, value)| (key.as_ref().into(), value.as_ref().into()));
        self.each.push(owned.collect());
        self
    }

    /// Sets what the request costs, in place of 1. As in [`Call::cost`], 0 means 1.
    pub fn cost(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.each.is_empty()
    }

    pub(super) fn call<'a>(&'a self, domain: &'a str) -> Call<'a> {
        let descriptors = self.each.iter().map(|entries| Descriptor {
            entries: entries.iter().map(|(key, value)| Entry { key, value }).collect(),
            ..Descriptor::default()
        });
        descriptors.fold(Call::new(domain).cost(self.cost), Call::descriptor)
    }
}
