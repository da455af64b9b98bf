//! From a log's bytes to records.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use smallvec::SmallVec;

use super::{Mapping, Record, times::Times};
use crate::text::Escaped;

const MAX_LINE_BYTES: u64 = 1 << 20;
const TIME_FIELDS: [&str; 6] =
    ["time", "timestamp", "start_time", "@timestamp", "ts", "time_local"];
const ENVOY_FIELDS: [&str; 8] =
    ["time", "method", "path", "status", "address", "agent", "request_id", "host"];
const COMBINED_FIELDS: [&str; 8] =
    ["time", "method", "path", "status", "address", "agent", "user", "referer"];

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
type Sink<'a> = &'a mut dyn FnMut(Line) -> Result<()>;

pub(super) fn read(
    sample: &[u8],
    log: impl BufRead,
    mapping: &Mapping,
    fields: &[&str],
    sink: Sink,
) -> Result<()> {
    ensure!(!sample.contains(&0), "it is not plain text; unpack it, or save it as UTF-8");
    let time_names = mapping.time.as_deref().map_or(TIME_FIELDS.to_vec(), |name| vec![name]);
    let mut times = Times::default();
    let (names, split): (_, Split) = match mapping.format.unwrap_or_else(|| recognise(sample)) {
        Format::Envoy => (ENVOY_FIELDS, envoy),
        Format::Combined => (COMBINED_FIELDS, combined),
        Format::Csv => return csv(sample, log, &time_names, fields, sink),
        Format::Json => return json(sample, log, &time_names, fields, sink),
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

fn record<V: AsRef<[u8]>>(
    times: &mut Times,
    time: &[u8],
    values: impl Iterator<Item = V>,
) -> Result<Record, &'static str> {
    let time = times.read(time).ok_or("which has no time that can be read")?;
    let mut record = Record { time, ..Record::default() };
    values.for_each(|value| record.push(value.as_ref()));
    Ok(record)
}

fn places(names: &[&[u8]], wanted: &[&str]) -> Result<Vec<usize>> {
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

fn lines(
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

/// The parts between unescaped quotes: the odd ones are quoted.
fn quoted(line: &[u8]) -> SmallVec<[&[u8]; 16]> {
    let (mut parts, mut start) = (SmallVec::new(), 0);
    let quotes = memchr::memchr_iter(b'"', line);
    for quote in
        quotes.filter(|&at| line[..at].iter().rev().take_while(|it| **it == b'\\').count() % 2 == 0)
    {
        parts.push(&line[std::mem::replace(&mut start, quote + 1)..quote]);
    }
    parts.push(&line[start..]);
    parts
}

fn word(text: &[u8], index: usize) -> &[u8] {
    text.trim_ascii_start().split(|byte| *byte == b' ').nth(index).unwrap_or_default()
}

fn before(text: &[u8], end: u8) -> &[u8] {
    &text[..memchr::memchr(end, text).unwrap_or(text.len())]
}

fn envoy(line: &[u8]) -> Option<[&[u8]; 8]> {
    let parts = quoted(line);
    let time = parts[0].strip_prefix(b"[")?.strip_suffix(b"] ")?;
    // Istio's format has one more quoted field ahead of these.
    let skipped = if parts.len() > 13 { 2 } else { 0 };
    let [forwarded_for, _, agent, _, id, _, host] = *parts.get(3 + skipped..)?.first_chunk()?;
    let (method, path) = (word(parts[1], 0), before(word(parts[1], 1), b'?'));
    // Only the last address is one that the client could not choose.
    let address = forwarded_for.rsplit(|byte| *byte == b',').next()?.trim_ascii();
    Some([time, method, path, word(parts[2], 0), address, agent, id, host])
}

fn combined(line: &[u8]) -> Option<[&[u8]; 8]> {
    let parts = quoted(line);
    let [head, request, tail] = *parts.first_chunk()?;
    let time = head.get(memchr::memrchr(b'[', head)? + 1..)?.strip_suffix(b"] ")?;
    let [referer, agent] = [3, 5].map(|index| parts.get(index).copied().unwrap_or_default());
    let (method, path) = (word(request, 0), before(word(request, 1), b'?'));
    (head[0] != b'[')
        .then(|| [time, method, path, word(tail, 0), word(head, 0), agent, word(head, 2), referer])
}

fn json(
    sample: &[u8],
    log: impl BufRead,
    time: &[&str],
    fields: &[&str],
    sink: Sink,
) -> Result<()> {
    /// A name with dots may also be a path into nested objects.
    fn get<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
        let any_case =
            || object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        let nested =
            || name.split_once('.').and_then(|(outer, rest)| get(object.get(outer)?, rest));
        object.get(name).or_else(|| Some(any_case()?.1)).or_else(nested)
    }
    fn text(value: Option<&Value>) -> std::borrow::Cow<'_, [u8]> {
        match value {
            None | Some(Value::Null) => b"".into(),
            Some(Value::String(text)) => text.as_bytes().into(),
            Some(other) => other.to_string().into_bytes().into(),
        }
    }
    let (mut times, mut seen) = (Times::default(), vec![false; fields.len()]);
    lines(log, sink, |line| {
        let object: Value = serde_json::from_slice(line).map_err(|_| "which is not JSON")?;
        let time = text(time.iter().find_map(|name| get(&object, name)));
        let values = fields
            .iter()
            .zip(&mut seen)
            .map(|(name, seen)| text(get(&object, name).inspect(|_| *seen = true)));
        record(&mut times, &time, values)
    })?;
    // Lines may lack a field, but one that none has is a misspelling.
    let first = sample
        .split(|byte| *byte == b'\n')
        .find_map(|line| serde_json::from_slice::<serde_json::Map<_, _>>(line).ok());
    let Some(first) =
        first.filter(|it| time.iter().any(|name| get(&it.clone().into(), name).is_some()))
    else {
        return Ok(());
    };
    let missing: Vec<_> =
        fields.iter().zip(seen).filter(|(_, seen)| !seen).map(|(name, _)| *name).collect();
    places(&first.keys().map(|key| key.as_bytes()).collect::<Vec<_>>(), &missing).map(drop)
}

fn csv(sample: &[u8], log: impl BufRead, time: &[&str], fields: &[&str], sink: Sink) -> Result<()> {
    let header = before(sample.trim_ascii_start(), b'\n');
    let uses = |separator: &u8| memchr::memchr_iter(*separator, header).count();
    let separator = b"|\t;,".iter().copied().max_by_key(uses).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(log);
    let header = reader.byte_headers()?.clone();
    let names: Vec<_> = header.iter().map(<[u8]>::trim_ascii).collect();
    let time = time
        .iter()
        .map(|name| places(&names, &[name]))
        .reduce(|found, next| found.or_else(|error| next.map_err(|_| error)));
    let time = time.context("no time field is named")?.context("name its time with --time")?[0];
    let (places, mut times, mut row) =
        (places(&names, fields)?, Times::default(), csv::ByteRecord::new());
    while reader.read_byte_record(&mut row)? {
        let line = row.position().map_or(0, csv::Position::line);
        let parsed = match row.len() {
            _ if row.as_slice().trim_ascii().is_empty() => continue,
            length if length != names.len() => Err("which has not as many fields as the header"),
            _ => {
                record(&mut times, &row[time], places.iter().map(|&place| row[place].trim_ascii()))
            }
        };
        match parsed {
            Ok(record) => sink(Ok(record))?,
            Err(why) => sink(Err((line, why, &row.iter().collect::<Vec<_>>().join(&separator))))?,
        }
    }
    Ok(())
}
