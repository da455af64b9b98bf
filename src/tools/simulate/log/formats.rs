//! From a log's bytes to records.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};

use super::quoted::{COMBINED_FIELDS, ENVOY_FIELDS, combined, envoy};
use super::{Mapping, Record, csv, json, times::Times};
use crate::text::Escaped;

const MAX_LINE_BYTES: u64 = 1 << 20;
const TIME_FIELDS: [&str; 6] =
    ["time", "timestamp", "start_time", "@timestamp", "ts", "time_local"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Envoy's or Istio's default format
    Envoy,
    /// Apache's and nginx's combined or common format
    Combined,
    /// One JSON object on each line
    Json,
    /// With a header line; separated by commas, semicolons, tabs or bars
    Csv,
}

/// A record, or a line's number, why it cannot be read, and its text.
type Line<'a> = Result<Record, (u64, &'a str, &'a [u8])>;
/// Finds the fields of a line.
type Split = fn(&[u8]) -> Option<[&[u8]; 8]>;
pub(super) type Sink<'a> = &'a mut dyn FnMut(Line) -> Result<()>;

pub(super) fn read(
    sample: &[u8],
    log: impl BufRead,
    mapping: &Mapping,
    fields: &[&str],
    sink: Sink,
) -> Result<()> {
    ensure!(!sample.contains(&0), "it is not plain text; unpack it, or save it as UTF-8");
    ensure!(!sample.trim_ascii().is_empty(), "it is empty");
    let time_names = mapping.time.as_deref().map_or(TIME_FIELDS.to_vec(), |name| vec![name]);
    let mut times = Times::default();
    let (names, split): (_, Split) = match mapping.format.unwrap_or_else(|| recognise(sample)) {
        Format::Envoy => (ENVOY_FIELDS, envoy),
        Format::Combined => (COMBINED_FIELDS, combined),
        Format::Csv => return csv::read(sample, log, &time_names, fields, sink),
        Format::Json => return json::read(sample, log, &time_names, fields, sink),
    };
    let places = places(&names.map(str::as_bytes), fields)?;
    lines(log, sink, |line| {
        let values = split(line).ok_or("which is not in the log's format")?;
        record(&mut times, values[0], places.iter().map(|&place| values[place]))
    })
}

fn recognise(sample: &[u8]) -> Format {
    let format = |line: &[u8]| match line.trim_ascii() {
        [b'{', ..] => Some(Format::Json),
        line if envoy(line).is_some() => Some(Format::Envoy),
        line => combined(line).map(|_| Format::Combined),
    };
    sample.split(|byte| *byte == b'\n').find_map(format).unwrap_or(Format::Csv)
}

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
