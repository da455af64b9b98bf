//! A rule's free-form `metadata`, which replies carry as a protobuf `Struct`.

use serde_json::{Number, Value as Json};

use super::scalar;
use crate::Metadata;
use crate::policy::document::{Node, Report, Value};

/// Each level is three nested messages, and protobuf decoders stop at a hundred.
const MAX_DEPTH: usize = 24;

pub(super) fn read(node: &Node, report: &Report) -> Option<Metadata> {
    if let Json::Object(metadata) = convert(node, report, 0) {
        return Some(metadata);
    }
    let message = format!("`metadata` must be a map, but this is {}", node.describe());
    report.fail(node.span, message, "write, for example, `metadata: {pool: blue}`")
}

fn convert(node: &Node, report: &Report, depth: usize) -> Json {
    if depth > MAX_DEPTH {
        let message = format!("`metadata` is nested more than {MAX_DEPTH} levels deep");
        report.add(node.span, message, "flatten it");
        return Json::Null;
    }
    match &node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, quoted: true } => Json::from(&**text),
        Value::Scalar { text, quoted: false } => typed(text),
        Value::List(items) => items.iter().map(|item| convert(item, report, depth + 1)).collect(),
        Value::Map(pairs) => {
            let field = |(key, value): &(Node, Node)| match key.text() {
                Some(name) => Some((name.to_owned(), convert(value, report, depth + 1))),
                None => report.fail(key.span, "a key in `metadata` must be text", "quote it"),
            };
            pairs.iter().filter_map(field).collect()
        }
    }
}

fn typed(text: &str) -> Json {
    let whole =
        || text.starts_with(|c: char| c.is_ascii_digit()).then(|| scalar::whole_number(text))?;
    let number = || whole().map(Number::from).or_else(|| Number::from_f64(text.parse().ok()?));
    scalar::boolean(text)
        .map(Json::Bool)
        .or_else(|| number().map(Json::Number))
        .unwrap_or(text.into())
}
