//! Replays an access log.

mod csv;
mod formats;
mod json;
mod quoted;
mod records;
mod times;

pub(crate) use formats::Format;

use std::io::{BufRead, Read};

use anyhow::{Result, bail};
use smallvec::SmallVec;

use super::Simulation;
use crate::text::{Escaped, without_bom};
use crate::time::{ClockExt, Period, UnixTime};
use crate::{Call, Descriptor, Entry};

/// How much of a log's start shows its format.
const SAMPLE_BYTES: u64 = 64 << 10;

/// A request is logged when it ends, under the time when it began. A line can move back this far.
const HELD_LINES: usize = 100_000;

/// How lines become calls.
pub(crate) struct Mapping {
    pub format: Option<Format>,
    /// The field that has the time, if its name is not a usual one.
    pub time: Option<String>,
    /// For each entry, its key and a field's name or `const:TEXT`.
    pub descriptors: Vec<Vec<(String, String)>>,
}

/// What could not be replayed as it stood.
#[derive(Default, serde::Serialize)]
pub(crate) struct Flaws {
    pub unreadable_lines: u64,
    pub first_unreadable: Option<String>,
    /// Lines too far out of order to be sorted, which count at the time that the replay had reached.
    pub late_lines: u64,
    /// Lines that gave no descriptor, for want of a field's value.
    pub lines_without_values: u64,
}

/// A line's time, and the fields that the mapping names.
#[derive(Default)]
struct Record {
    time: UnixTime,
    text: SmallVec<u8, 48>,
    ends: SmallVec<u32, 4>,
}

impl Simulation {
    pub fn replay(&mut self, mut log: impl BufRead, mapping: &Mapping) -> Result<Flaws> {
        let mut sample = Vec::new();
        log.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        let sample = without_bom(&sample);
        let sources = mapping.descriptors.iter().flatten().map(|(_, source)| source.as_str());
        let fields: Vec<_> = sources.filter(|source| constant(source).is_none()).collect();

        let (mut flaws, mut pending, domain) = (Flaws::default(), Vec::new(), self.domain.clone());
        let (mut late_lines, mut lines_without_values, mut started) = (0, 0, false);
        let mut play = |record: Record| {
            if !std::mem::replace(&mut started, true) {
                self.start(record.time - record.time % Period::SECOND, Period::SECOND);
            }
            late_lines += u64::from(record.time < self.clock.time());
            let call = mapping.call(&domain, &record);
            lines_without_values += u64::from(call.descriptors.is_empty());
            self.request(record.time, &call)
        };
        formats::read(sample, sample.chain(log), mapping, &fields, &mut |line| match line {
            Ok(record) => {
                pending.push(record);
                if pending.len() == 2 * HELD_LINES {
                    pending.sort_by_cached_key(|record| record.time);
                    pending.drain(..HELD_LINES).try_for_each(&mut play)?;
                }
                Ok(())
            }
            Err((number, reason, text)) => {
                flaws.unreadable_lines += 1;
                let start = Escaped(&text[..text.len().min(200)]);
                flaws
                    .first_unreadable
                    .get_or_insert_with(|| format!("line {number}, {reason}: {start}"));
                Ok(())
            }
        })?;
        pending.sort_by_cached_key(|record| record.time);
        pending.into_iter().try_for_each(play)?;
        match &flaws.first_unreadable {
            _ if started => Ok(Flaws { late_lines, lines_without_values, ..flaws }),
            Some(first) => bail!("none of its lines can be read; the first is {first}"),
            None => bail!("it has no requests"),
        }
    }
}

fn constant(source: &str) -> Option<&str> {
    source.strip_prefix("const:")
}

impl Mapping {
    /// As in Envoy, a descriptor that lacks a value is left out.
    fn call<'a>(&'a self, domain: &'a str, record: &'a Record) -> Call<'a> {
        let (mut call, mut values) = (Call::new(domain), record.values());
        for entries in &self.descriptors {
            let mut descriptor = Descriptor::default();
            for (key, source) in entries {
                let value = constant(source).map(str::as_bytes).or_else(|| values.next());
                descriptor
                    .entries
                    .push(Entry { key: key.as_bytes(), value: value.unwrap_or_default() });
            }
            if !descriptor.entries.iter().any(|entry| matches!(entry.value, b"" | b"-")) {
                call.descriptors.push(descriptor);
            }
        }
        call
    }
}

impl Record {
    fn push(&mut self, value: &[u8]) {
        self.text.extend_from_slice_copy(value);
        self.ends.push(self.text.len() as u32);
    }

    fn values(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&end| &self.text[std::mem::replace(&mut start, end as usize)..end as usize])
    }
}
