//! A local file that gives xDS rules the keys which xDS cannot carry.

use crate::policy::document::{Node, Report, Value};
use crate::policy::rules::Wildcard;
use crate::policy::validate::{fields::Fields, keys};

pub(super) struct Overlay(Vec<Section>);

/// One document of the file.
struct Section {
    domains: Wildcard,
    controllers: Vec<Node>,
    rules: Vec<OverlayRule>,
}

/// What the rules get whose paths match.
struct OverlayRule {
    paths: Wildcard,
    keys: Vec<(&'static str, Node)>,
}

/// The keys that go to the rule itself, and not to its limit.
const RULE_KEYS: [&str; 2] = ["prefix", "fold"];

impl Overlay {
    pub fn read(documents: &[Node], report: &Report) -> Self {
        let rule = |item| {
            let fields = Fields::of(item, &keys::OVERLAY_RULE, report)?;
            let pattern = fields.required_text("match", "match: \"*\"");
            if !RULE_KEYS.iter().any(|key| fields.has(key)) {
                fields.one_of(&["rate_limit"], "rate_limit: {algorithm: token_bucket}");
            }
            let limit = fields
                .get("rate_limit")
                .filter(|limit| Fields::of(limit, &keys::LIMIT, report).is_some());
            let keys = (RULE_KEYS.into_iter().map(|key| (key, fields.get(key))))
                .chain([("rate_limit", limit)])
                .filter_map(|(key, node)| Some((key, node?.clone())));
            Some(OverlayRule { paths: Wildcard::new(pattern?), keys: keys.collect() })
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
        match self.first("rate_limit", domain, path) {
            Some(keys) => merge(&limit, keys),
            None => limit,
        }
    }

    pub fn rule_keys(&self, domain: &str, path: &str) -> impl Iterator<Item = (&str, Node)> {
        RULE_KEYS.into_iter().filter_map(|key| Some((key, self.first(key, domain, path)?.clone())))
    }

    /// A document in which each of the overlay's rules is applied to some limit.
    pub fn samples(&self, report: &Report) -> impl Iterator<Item = Node> {
        let at = report.place("the overlay".into());
        let limit = at.map([("unit", at.text("day")), ("requests_per_unit", at.plain(1))]);
        self.0.iter().enumerate().map(move |(number, section)| {
            let rule = |(number, rule): (usize, &OverlayRule)| {
                let keys = rule.keys.iter().map(|(key, node)| {
                    (*key, if *key == "rate_limit" { merge(&limit, node) } else { node.clone() })
                });
                at.map(keys.chain([("key", at.plain(number))]))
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

    /// The value of `key` in the first of the rules that have it and match.
    fn first(&self, key: &str, domain: &str, path: &str) -> Option<&Node> {
        let rules = self.sections(domain).flat_map(|section| &section.rules);
        let mut keys = rules.filter(|it| it.paths.matches(path.as_bytes())).flat_map(|it| &it.keys);
        keys.find(|(name, _)| *name == key).map(|(_, node)| node)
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
