//! Policies inside Kubernetes manifests.

use super::{Node, Report, Span, Value, yaml};

/// The policies in a document: itself, or if it is a manifest, those in its ConfigMaps.
pub(in crate::policy) fn unwrap(document: Node, text: &str, report: &Report) -> Vec<Node> {
    if field(&document, "apiVersion").is_none() {
        return vec![document];
    }
    let inside = |key| field(&document, key).map(|node| &node.value);
    match (field(&document, "kind").and_then(Node::text), inside("data"), inside("items")) {
        (Some("ConfigMap"), Some(Value::Map(files)), _) => {
            let policies = files
                .iter()
                .filter_map(|(_, file)| Some((file.span, file.text().filter(|it| is_policy(it))?)));
            policies
                .flat_map(|(at, policy)| {
                    yaml::parse_placed(policy, report, placer(at, policy, text))
                })
                .collect()
        }
        (_, _, Some(Value::List(items))) => items
            .iter()
            .filter(|item| field(item, "apiVersion").is_some())
            .flat_map(|item| unwrap(item.clone(), text, report))
            .collect(),
        _ => Vec::new(),
    }
}

fn field<'a>(map: &'a Node, name: &str) -> Option<&'a Node> {
    let Value::Map(pairs) = &map.value else { return None };
    pairs.iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
}

/// A ConfigMap may hold other files too.
fn is_policy(text: &str) -> bool {
    let starts = |line: &str| {
        ["domain", "descriptors"]
            .iter()
            .any(|key| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')))
    };
    text.lines().any(starts) || text.trim_start().starts_with('{') && text.contains("descriptors")
}

/// From a place in `inner` to the same in the manifest. A `|` block keeps its lines there, indented;
/// in any other kind of scalar, all places are the scalar's own.
fn placer(scalar: Span, inner: &str, manifest: &str) -> impl Fn(Span) -> Span {
    let block = manifest.get(..scalar.end as usize).unwrap_or_default();
    let mut offset = block
        .get(..scalar.start as usize)
        .and_then(|before| before.rfind('\n'))
        .map_or(0, |at| at + 1);
    let mut lines = Vec::new();
    for (outer, inner) in block[offset..].split_inclusive('\n').zip(inner.lines()) {
        let Some(indent) = outer.trim_end_matches(['\r', '\n']).strip_suffix(inner) else { break };
        lines.push((offset + indent.len(), indent.len() as u32, inner));
        offset += outer.len();
    }
    move |at| {
        let Some(&(start, indent, line)) = lines.get(at.line.saturating_sub(1) as usize) else {
            return scalar;
        };
        let start = (start
            + line.chars().take(at.column as usize - 1).map(char::len_utf8).sum::<usize>())
            as u32;
        Span {
            start,
            end: start + (at.end - at.start),
            line: scalar.line + at.line - 1,
            column: indent + at.column,
            ..scalar
        }
    }
}
