//! The dynamic metadata that `RESPONSE_DYNAMIC_METADATA` asks for.

use pbjson_types::Struct;
use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{Descriptor, MAX_ECHO_BYTES, Request};
use crate::text::Escaped;
use crate::{Decision, Metadata, Status};

/// The request, and the `metadata` of the rules that it passed.
pub(super) fn echo(request: &Request, decision: &Decision) -> Struct {
    let fits = request.texts().map(|text| text.len()).sum::<usize>() <= MAX_ECHO_BYTES;
    let longest = if fits { MAX_ECHO_BYTES } else { MAX_ECHO_BYTES / request.texts().count() };
    let show = |text: &[u8]| Escaped(&text[..text.len().min(longest)]).to_string();
    let mut echo = json!({
        "domain": show(&request.domain),
        "descriptors": request.descriptors.iter().map(|it| descriptor(it, show)).collect::<Value>(),
    });
    if request.hits_addend != 0 {
        echo["hitsAddend"] = f64::from(request.hits_addend).into();
    }
    let mut merged = Metadata::new();
    let passed =
        decision.statuses().iter().filter_map(Status::standing).filter(|standing| !standing.over);
    passed
        .filter_map(|standing| standing.metadata.as_deref())
        .for_each(|more| merge(&mut merged, more));
    if !merged.is_empty() {
        echo["metadata"] = merged.into();
    }
    Struct::deserialize(echo).unwrap_or_default()
}

fn descriptor(descriptor: &Descriptor, show: impl Fn(&[u8]) -> String) -> Value {
    let entries =
        descriptor.entries.iter().map(|it| format!("{}={}", show(&it.key), show(&it.value)));
    let mut echo = json!({ "entries": entries.collect::<Value>() });
    if let Some(cost) = descriptor.hits_addend {
        echo["hitsAddend"] = (cost as f64).into();
    }
    if let Some(limit) = &descriptor.limit {
        // Protobuf's text format, which leaves out a count of 0.
        let size = Some(limit.requests_per_unit).filter(|size| *size > 0);
        let parts = [
            size.map(|size| format!("requests_per_unit:{size}")),
            Some(format!("unit:{}", limit.unit().as_str_name())),
            limit
                .unit_multiplier
                .map(|multiplier| format!("unit_multiplier:{{value:{multiplier}}}")),
        ];
        echo["limit"] = parts.into_iter().flatten().collect::<Vec<_>>().join(" ").into();
    }
    echo
}

/// Maps merge; otherwise what is there stays.
fn merge(into: &mut Metadata, from: &Metadata) {
    for (key, value) in from {
        match (into.get_mut(key), value) {
            (Some(Value::Object(into)), Value::Object(from)) => merge(into, from),
            (Some(_), _) => {}
            (None, _) => drop(into.insert(key.clone(), value.clone())),
        }
    }
}
