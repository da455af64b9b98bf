//! Parsers for the values of arguments.

use std::path::Path;
use std::time::Duration;

use crate::net::Address;
use crate::proto::{RateLimitDescriptor, rate_limit_descriptor::Entry};
use crate::time::{MAX_WINDOW, Period, parse_duration};

/// An environment variable, unless it is empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(|value| value.to_string_lossy().into())
}

pub(super) fn secret_file(path: &Path) -> anyhow::Result<String> {
    Ok(String::from_utf8_lossy(&crate::net::tls::read(path)?).trim().into())
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = if text == "0" { Some(Duration::ZERO) } else { parse_duration(text) };
    duration
        .filter(|it| Period::from(*it) <= MAX_WINDOW)
        .ok_or("write a duration such as 500ms, 90s or 1h30m")
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or("it must be longer than 0")
}

pub(super) fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("write a number from 0 to 1")
}

pub(super) fn memory(text: &str) -> Result<usize, &'static str> {
    let bytes =
        text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.0).ok());
    bytes
        .filter(|bytes| *bytes >= 1 << 20)
        .ok_or("write a size of at least 1MiB, such as 64MiB or 2GiB")
}

/// An address, or as in Go `:PORT` for every interface.
pub(super) fn listen_address(text: &str) -> Result<Address, &'static str> {
    if text.starts_with(':') { format!("[::]{text}").parse() } else { text.parse() }
}

pub(super) fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

pub(super) type Pairs = Vec<(String, String)>;

pub(super) fn assignments(text: &str) -> Result<Pairs, &'static str> {
    pairs(text, '=').ok_or("write KEY=VALUE,KEY=VALUE")
}

pub(super) fn labels(text: &str) -> Result<Pairs, &'static str> {
    pairs(text, ':').ok_or("write KEY:VALUE,KEY:VALUE")
}

fn pairs(text: &str, separator: char) -> Option<Pairs> {
    let items = text.split(',').filter(|item| !item.trim().is_empty());
    items
        .map(|item| {
            item.split_once(separator).map(|(key, value)| (key.trim().into(), value.trim().into()))
        })
        .collect()
}

/// Reads `k=v,k=v`. A comma that no `k=` follows belongs to the value.
pub(super) fn descriptor(text: &str) -> Result<RateLimitDescriptor, &'static str> {
    let mut entries: Vec<Entry> = Vec::new();
    for part in text.split(',') {
        match (part.split_once('='), entries.last_mut()) {
            (Some((key, value)), _) if !key.is_empty() => {
                entries.push(Entry { key: key.into(), value: value.into() })
            }
            (_, Some(last)) => last.value.extend([",", part]),
            (_, None) => return Err("write KEY=VALUE, or several with commas between them"),
        }
    }
    Ok(RateLimitDescriptor { entries, ..RateLimitDescriptor::default() })
}
