//! One JSON object on each line.

use std::borrow::Cow;
use std::io::BufRead;

use anyhow::Result;
use serde_json::Value;

use super::records::{Sink, lines, places, record};
use super::times::Times;

pub(super) fn read(
    sample: &[u8],
    log: impl BufRead,
    time: &[&str],
    fields: &[&str],
    sink: Sink,
) -> Result<()> {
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

/// A name with dots may also be a path into nested objects.
fn get<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let any_case = || object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let nested = || name.split_once('.').and_then(|(outer, rest)| get(object.get(outer)?, rest));
    object.get(name).or_else(|| Some(any_case()?.1)).or_else(nested)
}

fn text(value: Option<&Value>) -> Cow<'_, [u8]> {
    match value {
        None | Some(Value::Null) => b"".into(),
        Some(Value::String(text)) => text.as_bytes().into(),
        Some(other) => other.to_string().into_bytes().into(),
    }
}
