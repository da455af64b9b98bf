//! Reads the values of one map by type. A bad value is reported, and read as none.

use super::keys::PLACES;
use super::kinds::{
    self, Bits, Choice, Choices, Count, Flag, Key, List, Map, Number, Place, RequiredText, Text,
};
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
        let all_keys = || format!("{} takes {}", place.name, list(place.names()));
        let Value::Map(pairs) = &node.value else {
            let message = format!("{} must be a map, but this is {}", place.name, node.describe());
            return report.fail(node.span, message, all_keys());
        };
        let mut misspelt = Vec::new();
        for (key, _) in pairs.iter() {
            let text = key.text().unwrap_or_default();
            if place.has(text) {
                continue;
            }
            let help = if let Some(home) = PLACES.iter().find(|home| home.has(text)) {
                format!("it belongs in {}; check its indentation", home.name)
            } else if let Some(meant) = nearest(text, place.names()) {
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

    fn pair(&self, key: &Key<impl ?Sized>) -> Option<&'a (Node, Node)> {
        debug_assert!(self.place.has(key.name), "{} has no `{}`", self.place.name, key.name);
        self.pairs.iter().find(|(name, _)| name.text() == Some(key.name))
    }

    /// The value of `key`. A null one counts as absent.
    pub fn get(&self, key: &Key<impl ?Sized>) -> Option<&'a Node> {
        self.pair(key).map(|(_, value)| value).filter(|value| !value.is_null())
    }

    pub fn has(&self, key: &Key<impl ?Sized>) -> bool {
        self.get(key).is_some()
    }

    pub fn key_span(&self, key: &Key<impl ?Sized>) -> Span {
        self.pair(key).map_or(self.span, |(key, _)| key.span)
    }

    pub fn value_span(&self, key: &Key<impl ?Sized>) -> Span {
        self.get(key).map_or_else(|| self.key_span(key), |value| value.span)
    }

    /// Reports a mistake at `key`.
    pub fn fail<T>(
        &self,
        key: &Key<impl ?Sized>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.report.fail(self.key_span(key), message, help)
    }

    /// Reports `key` if it is there.
    pub fn forbid(&self, key: &Key<impl ?Sized>, reason: &str, help: &str) {
        if self.has(key) {
            self.report.add(self.key_span(key), format!("`{}` {reason}", key.name), help);
        }
    }

    /// Which one of `keys` is there. None, or more than one, is a mistake.
    pub fn one_of<'k, K: ?Sized>(&self, keys: &[&'k Key<K>], example: &str) -> Option<&'k Key<K>> {
        let mut present = keys.iter().copied().filter(|key| self.has(key));
        match (present.next(), present.next()) {
            (Some(only), None) => Some(only),
            (Some(one), Some(other)) => self.fail(
                other,
                format!("`{}` cannot be used with `{}`", other.name, one.name),
                "keep one of them",
            ),
            _ if keys.iter().any(|key| self.misspelt.contains(&key.name)) => None,
            _ => {
                let names = list(keys.iter().map(|key| key.name));
                let message = format!("{} needs {names}", self.place.name);
                self.fail(keys[0], message, format!("add, for example, `{example}`"))
            }
        }
    }

    /// Reads a scalar with `parse`. If that fails, the message says what was `wanted`.
    pub fn parse<T>(
        &self,
        key: &Key<impl ?Sized>,
        parse: impl FnOnce(&'a str) -> Option<T>,
        wanted: impl FnOnce() -> String,
    ) -> Option<T> {
        let value = self.get(key)?;
        value.text().and_then(parse).or_else(|| {
            let message = format!("`{}` cannot be {}", key.name, value.describe());
            self.report.fail(value.span, message, wanted())
        })
    }

    /// An empty text counts as absent.
    pub fn text(&self, key: &Key<Text>) -> Option<&'a str> {
        self.parse(key, Some, || "write one piece of text".into()).filter(|text| !text.is_empty())
    }

    pub fn required_text(&self, key: &Key<RequiredText>) -> Option<&'a str> {
        let RequiredText(example) = key.kind;
        let filled = |text: &'a str| (!text.is_empty()).then_some(text);
        self.parse(self.one_of(&[key], example)?, filled, || {
            format!("write, for example, `{example}`")
        })
    }

    /// A `name`, which Envoy may put in a header.
    pub fn name(&self, key: &Key<impl ?Sized>) -> Option<&'a str> {
        let name = self.text(&key.read_as(Text))?;
        if name.contains(char::is_control) {
            self.forbid(
                key,
                "has a control character",
                "Envoy puts the name in a header; remove it",
            );
        }
        Some(name)
    }

    pub fn flag(&self, key: &Key<Flag>) -> bool {
        self.parse(key, scalar::boolean, || "write `true` or `false`".into()).unwrap_or(false)
    }

    pub fn count(&self, key: &Key<Count>) -> Option<u64> {
        let Count(range) = &key.kind;
        let parse = |text| scalar::whole_number(text).filter(|count| range.contains(count));
        self.parse(key, parse, || {
            format!("write a whole number from {} to {}", range.start(), range.end())
        })
    }

    pub fn bits(&self, key: &Key<Bits>) -> Option<u8> {
        self.count(&key.read_as(Count(0..=key.kind.0.into())))?.try_into().ok()
    }

    pub fn number(&self, key: &Key<Number>) -> Option<f64> {
        let Number(range) = &key.kind;
        let parse = |text: &str| {
            text.trim().replace('_', "").parse().ok().filter(|number| range.contains(number))
        };
        self.parse(key, parse, || {
            format!("write a number from {} to {}", range.start(), range.end())
        })
    }

    /// A duration from 1 ms to a century.
    pub fn duration(&self, key: &Key<kinds::Duration>) -> Option<Period> {
        let parse = |text| {
            parse_duration(text)
                .map(Period::from)
                .filter(|time| (Period::MILLISECOND..=MAX_WINDOW).contains(time))
        };
        self.parse(key, parse, || {
            "write a duration from 1ms to 36500d, such as `500ms`, `90s`, `1h30m` or `30d`".into()
        })
    }

    pub fn choice<T: Copy>(&self, key: &Key<Choice<T>>) -> Option<T> {
        let text = self.get(key)?.text().unwrap_or_default().trim();
        self.parse(
            key,
            |text| key.kind.find(text),
            || match nearest(text, key.kind.names()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("write {}", list(key.kind.names())),
            },
        )
    }

    pub fn choices<T: Copy>(&self, key: &Key<Choices<T>>) -> Vec<T> {
        let Choices(choice) = &key.kind;
        let items = match self.get(key) {
            Some(Node { value: Value::List(items), .. }) => items,
            Some(one) => std::slice::from_ref(one),
            None => &[],
        };
        let read = |item: &Node| {
            item.text().and_then(|text| choice.find(text)).or_else(|| {
                let names: Vec<_> = choice.names().collect();
                let all = format!("[{}]", names.join(", "));
                let help = format!("write {}", list(names.into_iter().chain([all.as_str()])));
                let message = format!("`{}` cannot be {}", key.name, item.describe());
                self.report.fail(item.span, message, help)
            })
        };
        items.iter().filter_map(read).collect()
    }

    pub fn map(&self, key: &Key<Map>) -> Option<Self> {
        Self::of(self.get(key)?, key.kind.0, self.report)
    }

    /// The items of a list that are maps.
    pub fn maps(&self, key: &Key<List>) -> impl Iterator<Item = Self> {
        self.list(key).iter().filter_map(|item| Self::of(item, key.kind.0, self.report))
    }

    pub fn list(&self, key: &Key<List>) -> &'a [Node] {
        match self.get(key) {
            Some(Node { value: Value::List(items), .. }) => items,
            Some(other) => {
                let message =
                    format!("`{}` must be a list, but this is {}", key.name, other.describe());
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
