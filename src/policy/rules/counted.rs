use std::borrow::Cow;
use std::io::Write;

use ipnet::IpNet;
use smallvec::SmallVec;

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

    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Value(text) | Self::Shared(text) => text,
            Self::Address { given, length } => spell(given, length).to_vec().into(),
        }
    }

    #[inline]
    pub fn identify(self, identity: &mut Identity) {
        match self {
            Self::Value(text) => identity.push(&text),
            Self::Shared(name) => identity.push_shared(&name),
            Self::Address { given, length } => identity.push(&spell(given, length)),
        }
    }
}

/// The network of this length around an address, or the address alone.
fn spell(given: IpNet, length: u8) -> SmallVec<u8, 48> {
    let (network, mut text) = (address::network(given, length), SmallVec::new());
    // Writing to memory cannot fail.
    let _ = if address::is_single(network) {
        write!(text, "{}", network.addr())
    } else {
        write!(text, "{network}")
    };
    text
}
