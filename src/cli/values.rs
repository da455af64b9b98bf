//! Parsers for the values of arguments.

use std::time::Duration;

use crate::proto::{RateLimitDescriptor, rate_limit_descriptor::Entry};
use crate::time::parse_duration;

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("write a duration such as 500ms, 90s or 1h30m")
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
