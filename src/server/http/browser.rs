//! Keeps web pages from other sites away. A browser would let them reach loopback.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::{HeaderMap, StatusCode, uri::Authority};

use super::exchange::Failure;

pub(super) fn refuse_other_sites(headers: &HeaderMap) -> Result<(), Failure> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(origin) = text(ORIGIN) else { return Ok(()) };
    let own = text(HOST).filter(|host| is_direct(host));
    if own.is_some() && origin.strip_prefix("http://") == own {
        Ok(())
    } else {
        Err(Failure::new(StatusCode::FORBIDDEN, "requests from other sites' pages are refused"))
    }
}

/// Whether `host` is one that no other site can point at this server by DNS.
fn is_direct(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}
