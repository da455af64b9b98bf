//! Reads the values of one map by type. A bad value is reported, and read as none.

use std::ops::RangeInclusive;

use super::keys::{PLACES, Place};
use super::scalar;
use crate::policy::document::{Node, Quoted, Report, Span, Value};
use crate::time::{MAX_WINDOW, Period, parse_duration};

pub(in crate::policy) struct Fields<'a> {
    pub report: &'a Report<'a>,
    pub span: Span,
    place: &'static Place,
    pairs: &'a [(Node, Node)],
    /// Keys that were reported as misspelt, and so should not be reported as missing too.
    misspelt: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    /// Checks that `node` is a map with only the keys of its `place`.
    pub fn of(node: &'a Node, place: &'static Place, report: &'a Report) -> Option<Self> {
        let all_keys = || format!("{} takes {}", place.name, list(place.keys.iter().copied()));
        let Value::Map(pairs) = &node.value else {
            let message = format!("{} must be a map, but this is {}", place.name, node.describe());
            return report.fail(node.span, message, all_keys());
        };
        let mut misspelt = Vec::new();
        for (key, _) in pairs.iter() {
            let text = key.text().unwrap_or_default();
            if place.keys.contains(&text) {
                continue;
            }
            let help = if let Some(home) = PLACES.iter().find(|home| home.keys.contains(&text)) {
                format!("it belongs in {}; check its indentation", home.name)
            } else if let Some(meant) = nearest(text, place.keys.iter().copied()) {
                misspelt.push(meant);
                format!("did you mean `{meant}`?")
            } else {
                all_keys()
            };
            report.add(
                key.span,
                format!("{} is not a key of {}", key.describe(), place.name),
                help,
            );
        }
        let span = pairs.first().map_or(node.span, |(key, _)| key.span);
        Some(Self { report, span, place, pairs, misspelt })
    }

    fn pair(&self, key: &str) -> Option<&'a (Node, Node)> {
        self.pairs.iter().find(|(name, _)| name.text() == Some(key))
    }

    /// The value of `key`. A null one counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.pair(key).map(|(_, value)| value).filter(|value| !value.is_null())
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn key_span(&self, key: &str) -> Span {
        self.pair(key).map_or(self.span, |(key, _)| key.span)
    }

    pub fn value_span(&self, key: &str) -> Span {
        self.get(key).map_or_else(|| self.key_span(key), |value| value.span)
    }

    /// Reports a mistake at `key`.
    pub fn fail<T>(
        &self,
        key: &str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.report.fail(self.key_span(key), message, help)
    }

    /// Reports `key` if it is there.
    pub fn forbid(&self, key: &str, reason: &str, help: &str) {
        if self.has(key) {
            self.report.add(self.key_span(key), format!("`{key}` {reason}"), help);
        }
    }

    /// Which one of `keys` is there. None, or more than one, is a mistake.
    pub fn one_of(&self, keys: &[&'static str], example: &str) -> Option<&'static str> {
        let mut present = keys.iter().filter(|key| self.has(key));
        match (present.next(), present.next()) {
            (Some(only), None) => Some(only),
            (Some(one), Some(other)) => self.fail(
                other,
                format!("`{other}` cannot be used with `{one}`"),
                "keep one of them",
            ),
            _ if keys.iter().any(|key| self.misspelt.contains(key)) => None,
            _ => {
                let message = format!("{} needs {}", self.place.name, list(keys.iter().copied()));
                self.fail(keys[0], message, format!("add, for example, `{example}`"))
            }
        }
    }

    /// Reads a scalar with `parse`. If that fails, the message says what was `wanted`.
    pub fn parse<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
        wanted: impl FnOnce() -> String,
    ) -> Option<T> {
        let value = self.get(key)?;
        value.text().and_then(parse).or_else(|| {
            let message = format!("`{key}` cannot be {}", value.describe());
            self.report.fail(value.span, message, wanted())
        })
    }

    /// An empty text counts as absent.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.parse(key, Some, || "write one piece of text".into()).filter(|text| !text.is_empty())
    }

    pub fn required_text(&self, key: &'static str, example: &str) -> Option<&'a str> {
        let filled = |text: &'a str| (!text.is_empty()).then_some(text);
        self.parse(self.one_of(&[key], example)?, filled, || {
            format!("write, for example, `{example}`")
        })
    }

    /// A `name`, which Envoy may put in a header.
    pub fn name(&self) -> Option<&'a str> {
        let name = self.text("name")?;
        if name.contains(char::is_control) {
            self.forbid(
                "name",
                "has a control character",
                "Envoy puts the name in a header; remove it",
            );
        }
        Some(name)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.parse(key, scalar::boolean, || "write `true` or `false`".into()).unwrap_or(false)
    }

    pub fn count(&self, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
        let parse = |text| scalar::whole_number(text).filter(|count| range.contains(count));
        self.parse(key, parse, || {
            format!("write a whole number from {} to {}", range.start(), range.end())
        })
    }

    pub fn number(&self, key: &str, range: RangeInclusive<f64>) -> Option<f64> {
        let parse = |text: &str| {
            text.trim().replace('_', "").parse().ok().filter(|number| range.contains(number))
        };
        self.parse(key, parse, || {
            format!("write a number from {} to {}", range.start(), range.end())
        })
    }

    /// A duration from 1 ms to a century.
    pub fn duration(&self, key: &str) -> Option<Period> {
        let parse = |text| {
            parse_duration(text)
                .map(Period::from)
                .filter(|time| (Period::MILLISECOND..=MAX_WINDOW).contains(time))
        };
        self.parse(key, parse, || {
            "write a duration from 1ms to 36500d, such as `500ms`, `90s`, `1h30m` or `30d`".into()
        })
    }

    /// One of a few words, in any letter case.
    pub fn choice<T: Clone>(&self, key: &str, choices: &[(&'static str, T)]) -> Option<T> {
        let names = || choices.iter().map(|(name, _)| *name);
        let text = self.get(key)?.text().unwrap_or_default().trim();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        self.parse(
            key,
            |_| Some(chosen?.1.clone()),
            || match nearest(text, names()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("write {}", list(names())),
            },
        )
    }

    pub fn list(&self, key: &str) -> &'a [Node] {
        match self.get(key) {
            Some(Node { value: Value::List(items), .. }) => items,
            Some(other) => {
                let message = format!("`{key}` must be a list, but this is {}", other.describe());
                self.report.add(other.span, message, "start each item with `- `");
                &[]
            }
            None => &[],
        }
    }
}

/// The word that `text` is probably a misspelling of.
pub(super) fn nearest<'a>(text: &str, words: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let text = text[..text.floor_char_boundary(40)].to_lowercase();
    let (distance, word) = words.map(|word| (strsim::osa_distance(&text, word), word)).min()?;
    (distance <= word.len().div_ceil(3)).then_some(word)
}

fn list<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let words: Vec<_> = words.map(|word| Quoted(word).to_string()).collect();
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}
