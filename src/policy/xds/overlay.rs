//! A local file that gives xDS rules the keys which xDS cannot carry.

use crate::policy::document::{Node, Report, Value};
use crate::policy::rules::Wildcard;
use crate::policy::validate::{fields::Fields, keys};

pub(super) struct Overlay(Vec<Section>);

/// One document of the file.
struct Section {
    domains: Wildcard,
    controllers: Vec<Node>,
    /// Patterns for a rule's path, each with the keys that its limit gets.
    rules: Vec<(Wildcard, Node)>,
}

impl Overlay {
    pub fn read(documents: &[Node], report: &Report) -> Self {
        let rule = |item| {
            let fields = Fields::of(item, &keys::OVERLAY_RULE, report)?;
            let (pattern, limit) = (
                fields.required_text("match", "match: \"*\""),
                fields.one_of(&["rate_limit"], "rate_limit: {algorithm: token_bucket}"),
            );
            let limit = fields
                .get(limit?)
                .filter(|limit| Fields::of(limit, &keys::LIMIT, report).is_some());
            Some((Wildcard::new(pattern?), limit?.clone()))
        };
        let section = |fields: Fields<'_>| Section {
            domains: Wildcard::new(fields.text("domain").unwrap_or("*")),
            controllers: fields.list("controllers").into(),
            rules: Vec::new(),
        };
        let sections =
            documents.iter().filter_map(|document| Fields::of(document, &keys::OVERLAY, report));
        Self(
            sections
                .map(|fields| Section {
                    rules: fields.list("rules").iter().filter_map(rule).collect(),
                    ..section(fields)
                })
                .collect(),
        )
    }

    pub fn controllers(&self, domain: &str) -> impl Iterator<Item = Node> {
        self.sections(domain).flat_map(|section| section.controllers.iter().cloned())
    }

    /// `limit`, with the keys of the first pattern that matches its rule.
    pub fn apply(&self, limit: Node, domain: &str, path: &str) -> Node {
        let mut rules = self.sections(domain).flat_map(|section| &section.rules);
        match rules.find(|(pattern, _)| pattern.matches(path.as_bytes())) {
            Some((_, keys)) => merge(&limit, keys),
            None => limit,
        }
    }

    /// A document in which each of the overlay's rules is applied to some limit.
    pub fn samples(&self, report: &Report) -> impl Iterator<Item = Node> {
        let at = report.place("the overlay".into());
        let limit = at.map([("unit", at.text("day")), ("requests_per_unit", at.plain(1))]);
        self.0.iter().enumerate().map(move |(number, section)| {
            let rule = |(key, (_, keys)): (usize, &(_, Node))| {
                at.map([("key", at.plain(key)), ("rate_limit", merge(&limit, keys))])
            };
            let (rules, controllers) =
                (section.rules.iter().enumerate().map(rule), section.controllers.iter().cloned());
            at.map([
                ("domain", at.plain(number)),
                ("descriptors", at.list(rules)),
                ("controllers", at.list(controllers)),
            ])
        })
    }

    fn sections(&self, domain: &str) -> impl Iterator<Item = &Section> {
        self.0.iter().filter(|section| section.domains.matches(domain.as_bytes()))
    }
}

/// A key of the overlay displaces its namesake, and its other spelling.
fn merge(limit: &Node, keys: &Node) -> Node {
    let (Value::Map(theirs), Value::Map(ours)) = (&limit.value, &keys.value) else {
        return limit.clone();
    };
    let displaced = |name: Option<&str>| {
        ours.iter().any(|(key, value)| match (name, key.text()) {
            (Some("requests_per_unit"), Some("limit")) | (Some("unit"), Some("window")) => true,
            (Some("unit"), Some("algorithm")) => {
                value.text().is_some_and(|it| it.trim().eq_ignore_ascii_case("concurrency"))
            }
            (name, key) => name == key,
        })
    };
    let kept = theirs.iter().filter(|(key, _)| !displaced(key.text()));
    Node { span: keys.span, value: Value::Map(ours.iter().chain(kept).cloned().collect()) }
}
