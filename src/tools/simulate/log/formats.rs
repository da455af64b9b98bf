//! From a log's bytes to records.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::quoted::{COMBINED_FIELDS, ENVOY_FIELDS, before, combined, envoy};
use super::{Mapping, Record, times::Times};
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
type Sink<'a> = &'a mut dyn FnMut(Line) -> Result<()>;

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
    // The reader stops after a line's LF, but before it if there is a CR.
    let (ending, lines_ahead) =
        if header.ends_with(b"\r") { (&b"\r\n"[..], 0) } else { (&b"\n"[..], 1) };
    let uses = |separator: &u8| memchr::memchr_iter(*separator, header).count();
    let separator = b"|\t;,".iter().copied().max_by_key(uses).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .flexible(true)
        .from_reader(log.chain(ending));

    // Excel may name the separator on a line of its own.
    let names_separator = header.starts_with(b"sep=");
    let mut header = reader.byte_headers()?.clone();
    if names_separator {
        reader.read_byte_record(&mut header)?;
    }
    let names: Vec<_> = header.iter().map(<[u8]>::trim_ascii).collect();
    let time = time
        .iter()
        .map(|name| places(&names, &[name]))
        .reduce(|found, next| found.or_else(|error| next.map_err(|_| error)));
    let time = time.context("no time field is named")?.context("name its time with --time")?[0];
    let (places, mut times, mut row) =
        (places(&names, fields)?, Times::default(), csv::ByteRecord::new());
    while reader.read_byte_record(&mut row)? {
        let line = reader.position().line() - lines_ahead;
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
