//! The formats that have a time in brackets and fields in quotes. Docker, Kubernetes or syslog may
//! have put a prefix on each line.

use std::net::IpAddr;

use smallvec::SmallVec;

pub(super) const ENVOY_FIELDS: [&str; 8] =
    ["time", "method", "path", "status", "address", "agent", "request_id", "host"];
pub(super) const COMBINED_FIELDS: [&str; 8] =
    ["time", "method", "path", "status", "address", "agent", "user", "referer"];

pub(super) fn envoy(line: &[u8]) -> Option<[&[u8]; 8]> {
    let parts = between_quotes(line);
    let (_, time) = split_time(parts[0]).filter(|(head, _)| client(head).is_none())?;
    // Istio's format has one more quoted field ahead of these.
    let skipped = if parts.len() > 13 { 2 } else { 0 };
    let [forwarded_for, _, agent, _, id, _, host] = *parts.get(3 + skipped..)?.first_chunk()?;
    let (method, path) = (word(parts[1], 0), before(word(parts[1], 1), b'?'));
    // Only the last address is one that the client could not choose.
    let address = forwarded_for.rsplit(|byte| *byte == b',').next()?.trim_ascii();
    Some([time, method, path, word(parts[2], 0), address, agent, id, host])
}

pub(super) fn combined(line: &[u8]) -> Option<[&[u8]; 8]> {
    let parts = between_quotes(line);
    let [head, request, tail] = *parts.first_chunk()?;
    let (head, time) = split_time(head)?;
    let (address, user) = client(head)?;
    let [referer, agent] = [3, 5].map(|index| parts.get(index).copied().unwrap_or_default());
    let (method, path) = (word(request, 0), before(word(request, 1), b'?'));
    Some([time, method, path, word(tail, 0), address, agent, user, referer])
}

fn split_time(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (head, time) = text.split_at(memchr::memrchr(b'[', text)?);
    Some((head.trim_ascii_end(), time[1..].strip_suffix(b"] ")?))
}

/// The first and last of `ADDRESS IDENTITY USER`.
fn client(head: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut words = head.rsplit(|byte| *byte == b' ');
    let (user, identity, address) = (words.next()?, words.next()?, words.next()?);
    let is_address = || str::from_utf8(address).is_ok_and(|it| it.parse::<IpAddr>().is_ok());
    (identity == b"-" || is_address()).then_some((address, user))
}

/// The parts between unescaped quotes: the odd ones are quoted.
fn between_quotes(line: &[u8]) -> SmallVec<&[u8], 16> {
    let (mut parts, mut start) = (SmallVec::new(), 0);
    let backslashes = |at: usize| line[..at].iter().rev().take_while(|it| **it == b'\\').count();
    for quote in memchr::memchr_iter(b'"', line).filter(|&at| backslashes(at) % 2 == 0) {
        parts.push(&line[std::mem::replace(&mut start, quote + 1)..quote]);
    }
    parts.push(&line[start..]);
    parts
}

fn word(text: &[u8], index: usize) -> &[u8] {
    text.trim_ascii_start().split(|byte| *byte == b' ').nth(index).unwrap_or_default()
}

pub(super) fn before(text: &[u8], end: u8) -> &[u8] {
    &text[..memchr::memchr(end, text).unwrap_or(text.len())]
}
