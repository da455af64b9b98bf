//! Addresses as callers spell them, and the networks by which they are counted.

use std::net::{IpAddr, SocketAddr};

use ipnet::{IpNet, Ipv4Net};

/// How many leading bits of an address name its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Prefix {
    pub v4: u8,
    pub v6: u8,
}

impl Default for Prefix {
    /// An IPv6 client chooses the last 64 bits of its address itself.
    fn default() -> Self {
        Self { v4: 32, v6: 64 }
    }
}

impl Prefix {
    pub fn of(self, address: IpNet) -> u8 {
        match address {
            IpNet::V4(_) => self.v4,
            // NAT64 puts every IPv4 client in one /64.
            IpNet::V6(v6) if v6.addr().segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
                96 + self.v4
            }
            IpNet::V6(_) => self.v6,
        }
    }
}

/// Reads an address, with or without a port, brackets, a zone or a mask. Of a list as in
/// `x-forwarded-for` it reads the last, since a client can write the others.
pub(crate) fn parse(value: &[u8]) -> Option<IpNet> {
    let last =
        value.rsplit(|byte| *byte == b',').map(<[u8]>::trim_ascii).find(|it| !it.is_empty())?;
    let text = str::from_utf8(last).ok()?;
    let bare = || {
        let host = match text.strip_prefix('[') {
            Some(bracketed) => {
                let (host, port) = bracketed.split_once(']')?;
                (port.is_empty() || port.strip_prefix(':')?.parse::<u16>().is_ok())
                    .then_some(host)?
            }
            None => text,
        };
        host.split_once('%').map_or(host, |(address, _zone)| address).parse::<IpAddr>().ok()
    };
    let address = text.parse().ok().or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()));
    address.or_else(bare).map(IpNet::from).or_else(|| text.parse().ok()).map(canonical)
}

/// A policy's address or range.
pub(crate) fn range(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)).map(canonical)
}

/// Without the bits below its mask, and as IPv4 if it is IPv4 mapped into IPv6.
pub(crate) fn canonical(range: IpNet) -> IpNet {
    match (range.network().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V4(network), Some(length)) => IpNet::V4(Ipv4Net::new_assert(network, length)),
        _ => range.trunc(),
    }
}

/// The network of this length around `address`, unless that is a wider one already.
pub(crate) fn network(address: IpNet, length: u8) -> IpNet {
    IpNet::new_assert(address.addr(), length.min(address.prefix_len())).trunc()
}

pub(crate) fn is_single(address: IpNet) -> bool {
    address.prefix_len() == address.max_prefix_len()
}
