//! Builds documents from the YAML parser's events, resolving aliases and `<<`.

use std::rc::Rc;

use granit_parser::{Event, Marker, Parser, ScalarStyle};
use hashbrown::{HashMap, HashSet};

use super::{Node, Quoted, Report, Span, Value};
use crate::threads::give_way;

/// Enough for descriptors of 64 entries, at two levels each, with their metadata.
const MAX_DEPTH: usize = 200;
const MAX_VALUES: usize = 8_000_000;

/// Every document of a source that is not empty. A syntax error ends the list.
pub(in crate::policy) fn parse(source: u32, text: &str, report: &Report) -> Vec<Node> {
    parse_placed(text, report, |at| Span { source, ..at })
}

/// The same for a text inside a source. `place` says where its parts lie there.
pub(super) fn parse_placed(text: &str, report: &Report, place: impl Fn(Span) -> Span) -> Vec<Node> {
    let mut builder = Builder {
        report,
        open: Vec::new(),
        anchors: HashMap::new(),
        documents: Vec::new(),
        values: 0,
        // Aliases may multiply a file, but only so far that work stays in proportion to its size.
        max_values: MAX_VALUES.min(500_000 + 4 * text.len()),
    };
    let span = |start: &Marker, end: &Marker| {
        place(Span {
            source: 0,
            start: start.byte_offset().unwrap_or(0) as u32,
            end: end.byte_offset().unwrap_or(0) as u32,
            line: start.line() as u32,
            column: start.col() as u32 + 1,
        })
    };
    for event in Parser::new_from_str(text) {
        give_way();
        let built = match event {
            Ok((event, at)) => builder.take(event, span(&at.start, &at.end)),
            Err(error) => report.fail(
                span(error.marker(), error.marker()),
                format!("this is not valid YAML: {}", error.info()),
                "check the indentation, brackets and quotes here; a value that starts with `*` needs quotes",
            ),
        };
        if built.is_none() {
            break;
        }
    }
    builder.documents
}

struct Builder<'a> {
    report: &'a Report<'a>,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Node, Extent)>,
    documents: Vec<Node>,
    /// How many values the source has so far, with aliases expanded.
    values: usize,
    max_values: usize,
}

/// A list or map that has not ended yet.
struct Collection {
    span: Span,
    anchor: usize,
    items: Vec<Node>,
    extent: Extent,
}

#[derive(Clone, Copy)]
struct Extent {
    values: usize,
    depth: usize,
}

impl Builder<'_> {
    fn take(&mut self, event: Event, span: Span) -> Option<()> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let quoted = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let extent = Extent { values: 1 + value.len() / 32, depth: 0 };
                let value = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if !quoted => Value::Null,
                    text => Value::Scalar { text: text.into(), quoted },
                };
                self.count(span, extent)?;
                self.finish(Node { span, value }, extent, anchor_id);
            }
            Event::Alias { anchor_id, .. } => {
                let Some((node, extent)) = self.anchors.get(&anchor_id).cloned() else {
                    let help = "an alias must come after the end of its anchor";
                    return self.report.fail(span, "this alias contains itself", help);
                };
                self.count(span, extent)?;
                self.finish(Node { span, ..node }, extent, 0);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let extent = Extent { values: 1, depth: 1 };
                self.count(span, extent)?;
                self.open.push(Collection { span, anchor: anchor_id, items: Vec::new(), extent });
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Collection { span, anchor, items, extent } = self.open.pop()?;
                let value = match event {
                    Event::SequenceEnd { .. } => Value::List(items.into()),
                    _ => Value::Map(self.pairs(&items)),
                };
                self.finish(Node { span, value }, extent, anchor);
            }
            _ => {}
        }
        Some(())
    }

    fn count(&mut self, span: Span, extent: Extent) -> Option<()> {
        self.values += extent.values;
        if self.values > self.max_values {
            let message = format!("the file expands to more than {} values", self.max_values);
            self.report.fail(span, message, "use fewer aliases, or split the file")
        } else if self.open.len() + extent.depth > MAX_DEPTH {
            let message = format!("this is nested more than {MAX_DEPTH} levels deep");
            self.report.fail(span, message, "flatten it")
        } else {
            Some(())
        }
    }

    fn finish(&mut self, node: Node, extent: Extent, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), extent));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.items.push(node);
                parent.extent.values += extent.values;
                parent.extent.depth = parent.extent.depth.max(extent.depth + 1);
            }
            None if node.is_null() => {}
            None => self.documents.push(node),
        }
    }

    /// A map's own pairs, then those that `<<` brings and it lacks.
    fn pairs(&self, items: &[Node]) -> Rc<[(Node, Node)]> {
        let (mut pairs, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for [key, value] in items.as_chunks().0 {
            match (&key.value, &value.value) {
                (Value::Scalar { text, quoted: false }, inner) if &**text == "<<" => match inner {
                    Value::List(maps) => merged.extend(maps.iter()),
                    _ => merged.push(value),
                },
                (Value::Scalar { text, .. }, _) if !seen.insert(&**text) => {
                    let message = format!("the key {} is repeated", Quoted(text));
                    self.report.add(
                        key.span,
                        message,
                        "keep one of them; a new list item starts with `- `",
                    );
                }
                _ => pairs.push((key.clone(), value.clone())),
            }
        }
        for map in merged {
            let Value::Map(inherited) = &map.value else {
                let message = format!("`<<` takes maps, but this is {}", map.describe());
                self.report.add(map.span, message, "write `<<: *anchor`");
                continue;
            };
            let is_new = |key: &'_ Node| !seen.contains(key.text().unwrap_or_default());
            let new: Vec<_> = inherited.iter().filter(|(key, _)| is_new(key)).collect();
            seen.extend(new.iter().filter_map(|(key, _)| key.text()));
            pairs.extend(new.into_iter().cloned());
        }
        pairs.into()
    }
}
