//! A local file that gives xDS rules the keys which xDS cannot carry.

use crate::policy::document::{Node, Report, Value};
use crate::policy::rules::Wildcard;
use crate::policy::validate::keys::{
    AlgorithmName, descriptor, document, limit, overlay, overlay_rule,
};
use crate::policy::validate::{fields::Fields, kinds::Key};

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
static RULE_KEYS: [&Key; 2] = [overlay_rule::PREFIX, overlay_rule::FOLD];

impl Overlay {
    pub fn read(documents: &[Node], report: &Report) -> Self {
        let rule = |fields: Fields| {
            let pattern = fields.required_text(overlay_rule::MATCH);
            if !RULE_KEYS.iter().any(|key| fields.has(key)) {
                fields.one_of(&[overlay_rule::RATE_LIMIT], "rate_limit: {algorithm: token_bucket}");
            }
            let limit =
                fields.map(overlay_rule::RATE_LIMIT).and(fields.get(overlay_rule::RATE_LIMIT));
            let keys = (RULE_KEYS.into_iter().map(|key| (key.name, fields.get(key))))
                .chain([(overlay_rule::RATE_LIMIT.name, limit)])
                .filter_map(|(key, node)| Some((key, node?.clone())));
            Some(OverlayRule { paths: Wildcard::new(pattern?), keys: keys.collect() })
        };
        let section = |fields: Fields| Section {
            rules: fields.maps(overlay::RULES).filter_map(rule).collect(),
            domains: Wildcard::new(fields.text(overlay::DOMAIN).unwrap_or("*")),
            controllers: fields.list(overlay::CONTROLLERS).into(),
        };
        let sections =
            documents.iter().filter_map(|document| Fields::of(document, &overlay::PLACE, report));
        Self(sections.map(section).collect())
    }

    pub fn controllers(&self, domain: &str) -> impl Iterator<Item = Node> {
        self.sections(domain).flat_map(|section| section.controllers.iter().cloned())
    }

    /// `limit`, with the keys of the first pattern that matches its rule.
    pub fn apply(&self, limit: Node, domain: &str, path: &str) -> Node {
        match self.first(overlay_rule::RATE_LIMIT.name, domain, path) {
            Some(keys) => merge(&limit, keys),
            None => limit,
        }
    }

    pub fn rule_keys(&self, domain: &str, path: &str) -> impl Iterator<Item = (&str, Node)> {
        RULE_KEYS
            .into_iter()
            .filter_map(|key| Some((key.name, self.first(key.name, domain, path)?.clone())))
    }

    /// A document in which each of the overlay's rules is applied to some limit.
    pub fn samples(&self, report: &Report) -> impl Iterator<Item = Node> {
        let at = report.place("the overlay".into());
        let limit = at.map([
            (limit::UNIT.name, at.text("day")),
            (limit::REQUESTS_PER_UNIT.name, at.plain(1)),
        ]);
        self.0.iter().enumerate().map(move |(number, section)| {
            let rule = |(number, rule): (usize, &OverlayRule)| {
                let keys = rule.keys.iter().map(|(key, node)| {
                    let is_limit = *key == overlay_rule::RATE_LIMIT.name;
                    (*key, if is_limit { merge(&limit, node) } else { node.clone() })
                });
                at.map(keys.chain([(descriptor::KEY.name, at.plain(number))]))
            };
            let (rules, controllers) =
                (section.rules.iter().enumerate().map(rule), section.controllers.iter().cloned());
            at.map([
                (document::DOMAIN.name, at.plain(number)),
                (document::DESCRIPTORS.name, at.list(rules)),
                (document::CONTROLLERS.name, at.list(controllers)),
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
    let displaces = |(key, value): &(Node, Node), theirs: Option<&str>| {
        let is = |name| key.text() == Some(name);
        let algorithm = || limit::ALGORITHM.kind.find(value.text()?);
        let other_spelling = if is(limit::LIMIT.name) {
            Some(limit::REQUESTS_PER_UNIT.name)
        } else if is(limit::WINDOW.name)
            || is(limit::ALGORITHM.name) && algorithm() == Some(AlgorithmName::Concurrency)
        {
            Some(limit::UNIT.name)
        } else {
            None
        };
        theirs == key.text() || other_spelling.is_some_and(|it| theirs == Some(it))
    };
    let displaced = |name: Option<&str>| ours.iter().any(|pair| displaces(pair, name));
    let kept = theirs.iter().filter(|(key, _)| !displaced(key.text()));
    Node { span: keys.span, value: Value::Map(ours.iter().chain(kept).cloned().collect()) }
}
