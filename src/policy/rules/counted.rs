use std::borrow::Cow;

use ipnet::IpNet;

use super::address;
use crate::store::Identity;

/// What an entry's value is counted as.
pub(crate) enum Counted<'a> {
    Value(Cow<'a, [u8]>),
    /// One counter for many values, which no value can imitate.
    Shared(Cow<'a, [u8]>),
    /// `given` is an address or a masked one, of which the rule counts `length` bits.
    Address {
        given: IpNet,
        length: u8,
    },
}

impl<'a> Counted<'a> {
    /// The network that an address is counted with, if that holds others too.
    pub fn network(&self) -> Option<IpNet> {
        match *self {
            Self::Address { given, length } if length < given.prefix_len() => {
                Some(address::network(given, length))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn is_one_of_a_network(&self) -> bool {
        matches!(*self, Self::Address { given, length } if address::is_single(given) && length < given.prefix_len())
    }

    /// The same, but with an address by itself.
    pub fn alone(self) -> Self {
        match self {
            Self::Address { given, .. } => Self::Address { given, length: given.prefix_len() },
            other => other,
        }
    }

    #[inline]
    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Value(text) | Self::Shared(text) => text,
            Self::Address { given, length } => match address::network(given, length) {
                single if address::is_single(single) => single.addr().to_string(),
                network => network.to_string(),
            }
            .into_bytes()
            .into(),
        }
    }

    #[inline]
    pub fn identify(self, identity: &mut Identity) {
        match self {
            Self::Shared(name) => identity.push_shared(&name),
            other => identity.push(&other.text()),
        }
    }
}
