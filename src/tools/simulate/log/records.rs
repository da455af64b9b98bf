//! What the readers of all formats share: splitting lines, finding fields and making records.

use std::io::{BufRead, Read};

use anyhow::{Context, Result};

use super::{Record, times::Times};
use crate::text::Escaped;

const MAX_LINE_BYTES: u64 = 1 << 20;

/// A record, or a line's number, why it cannot be read, and its text.
type Line<'a> = Result<Record, (u64, &'a str, &'a [u8])>;
pub(super) type Sink<'a> = &'a mut dyn FnMut(Line) -> Result<()>;

pub(super) fn record<V: AsRef<[u8]>>(
    times: &mut Times,
    time: &[u8],
    values: impl Iterator<Item = V>,
) -> Result<Record, &'static str> {
    let time = times.read(time).ok_or("which has no time that can be read")?;
    let mut record = Record { time, ..Record::default() };
    values.for_each(|value| record.push(value.as_ref()));
    Ok(record)
}

pub(super) fn places(names: &[&[u8]], wanted: &[&str]) -> Result<Vec<usize>> {
    let place = |field: &&str| {
        names.iter().position(|name| name.eq_ignore_ascii_case(field.as_bytes())).with_context(
            || {
                let shown: Vec<_> = names
                    .iter()
                    .take(50)
                    .map(|name| Escaped(&name[..name.len().min(60)]).to_string())
                    .collect();
                format!("it has no field `{field}`; its fields are: {}", shown.join(", "))
            },
        )
    };
    wanted.iter().map(place).collect()
}

pub(super) fn lines(
    mut log: impl BufRead,
    sink: Sink,
    mut parse: impl FnMut(&[u8]) -> Result<Record, &'static str>,
) -> Result<()> {
    let mut buffer = Vec::new();
    for line in 1.. {
        buffer.clear();
        let length = log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut buffer)?;
        let parsed = match buffer.trim_ascii() {
            _ if length == 0 => break,
            [] => continue,
            _ if length as u64 == MAX_LINE_BYTES && !buffer.ends_with(b"\n") => {
                log.skip_until(b'\n')?;
                Err("which is longer than 1 MiB")
            }
            text => parse(text),
        };
        sink(parsed.map_err(|why| (line, why, buffer.trim_ascii())))?;
    }
    Ok(())
}
