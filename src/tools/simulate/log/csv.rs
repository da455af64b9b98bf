//! A table with a header line.

use std::io::BufRead;

use anyhow::{Context, Result};

use super::records::{Sink, places, record};
use super::{quoted::before, times::Times};

pub(super) fn read(
    sample: &[u8],
    log: impl BufRead,
    time: &[&str],
    fields: &[&str],
    sink: Sink,
) -> Result<()> {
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
