//! Keeps web pages from other sites away. A browser would let them reach loopback.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::{HeaderMap, StatusCode, uri::Authority};

use super::exchange::Failure;

/// Lets a page through only if it comes from this listener, under a host name that is `trusted`.
pub(in crate::server) fn refuse_other_sites(
    headers: &HeaderMap,
    trusted: fn(&str) -> bool,
) -> Result<(), Failure> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(origin) = text(ORIGIN) else { return Ok(()) };
    let own = text(HOST).filter(|host| trusted(host));
    if own.is_some() && origin.split_once("://").map(|(_, host)| host) == own {
        Ok(())
    } else {
        Err(Failure::new(StatusCode::FORBIDDEN, "requests from other sites' pages are refused"))
    }
}

/// Whether `host` is one that no other site can point at this server by DNS.
pub(in crate::server) fn is_direct(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}
