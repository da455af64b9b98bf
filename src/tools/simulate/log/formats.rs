//! From a log's bytes to records.

use std::io::BufRead;

use anyhow::{Result, ensure};

use super::quoted::{COMBINED_FIELDS, ENVOY_FIELDS, combined, envoy};
use super::records::{Sink, lines, places, record};
use super::{Mapping, csv, json, times::Times};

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

/// Finds the fields of a line.
type Split = fn(&[u8]) -> Option<[&[u8]; 8]>;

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
