//! What the table of keys is made of: keys, the maps that hold them, and the kinds of their values.

use std::ops::RangeInclusive;

/// A key of a map. Its kind says which method of `Fields` reads it.
pub struct Key<K: ?Sized = dyn Kind> {
    pub name: &'static str,
    /// What an editor shows.
    pub description: &'static str,
    pub kind: K,
}

impl<K: ?Sized> Key<K> {
    /// The same key as another kind, for where other keys decide what it holds.
    pub fn read_as<T>(&self, kind: T) -> Key<T> {
        Key { name: self.name, description: self.description, kind }
    }
}

/// A kind of map in a policy.
pub struct Place {
    /// What messages call it.
    pub name: &'static str,
    /// What the schema calls it.
    pub id: &'static str,
    /// Whether null may stand in for the map.
    pub nullable: bool,
    pub keys: &'static [&'static Key],
}

impl Place {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.keys.iter().map(|key| key.name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|it| it == name)
    }
}

/// A kind of value. `schema.rs` implements this for each of the types below.
pub trait Kind: Sync {
    fn schema(&self) -> serde_json::Value;

    fn is_required(&self) -> bool {
        false
    }
}

pub struct Text;

/// Text that must be there, with an example for when it is not.
pub struct RequiredText(pub &'static str);

pub struct Flag;

/// A whole number.
pub struct Count(pub RangeInclusive<u64>);

/// The length of a network's prefix, in an address of so many bits.
pub struct Bits(pub u8);

pub struct Number(pub RangeInclusive<f64>);

pub struct Duration;

/// A number or a duration. Other keys decide which, and its bounds.
pub struct Measure;

/// One of a few words, in any letter case.
pub struct Choice<T: 'static> {
    named: &'static [(&'static str, T)],
    /// A word that generated files write where the key does not apply.
    pub placeholder: Option<&'static str>,
}

/// One of a few words, or a list of them.
pub struct Choices<T: 'static>(pub Choice<T>);

/// An address range, or a list of them.
pub struct Ranges;

pub struct Map(pub &'static Place);

/// A list of maps.
pub struct List(pub &'static Place);

/// A map of any keys and values.
pub struct AnyMap;

impl<T: Copy> Choice<T> {
    pub const fn of(named: &'static [(&'static str, T)]) -> Self {
        Self { named, placeholder: None }
    }

    pub const fn or_placeholder(self, word: &'static str) -> Self {
        Self { placeholder: Some(word), ..self }
    }

    pub fn named(&self) -> impl Iterator<Item = (&'static str, T)> {
        self.named.iter().copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.named().map(|(name, _)| name)
    }

    pub fn find(&self, text: &str) -> Option<T> {
        self.named().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())).map(|(_, it)| it)
    }

    pub fn is_placeholder(&self, text: &str) -> bool {
        self.placeholder.is_some_and(|word| word.eq_ignore_ascii_case(text))
    }
}
