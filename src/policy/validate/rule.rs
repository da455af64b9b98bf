//! The items of a `descriptors` list.

use std::sync::Arc;

use hashbrown::HashMap;
use ipnet::IpNet;

use super::{Validator, fields::Fields, keys::descriptor, metadata, values};
use crate::MAX_ENTRIES;
use crate::policy::credentials;
use crate::policy::document::{Quoted, Span};
use crate::policy::rules::{Fold, Rule, RulePath, Rules, Selector};
use crate::{text, threads::give_way};

/// One level of rules while it is being read.
#[derive(Default)]
pub(super) struct Siblings {
    rules: Rules,
    /// Where each of them stands.
    spans: Vec<Span>,
    /// Where each key and value, or key and range, was first claimed.
    claimed: HashMap<(Box<str>, Claim), Span>,
}

#[derive(PartialEq, Eq, Hash)]
enum Claim {
    /// The value as it is matched.
    Value(Box<[u8]>),
    Range(IpNet),
}

impl Validator<'_> {
    /// Reads the items of a `descriptors` list, which are `depth` entries down.
    pub(super) fn rules<'a>(
        &mut self,
        items: impl Iterator<Item = Fields<'a>>,
        siblings: &mut Siblings,
        above: Option<&Arc<RulePath>>,
        depth: usize,
    ) {
        for fields in items {
            give_way();
            if depth > MAX_ENTRIES {
                let message = format!("descriptors are nested more than {MAX_ENTRIES} deep");
                self.report.add(fields.span, message, "no request can reach this rule; remove it");
            } else if let Some(rule) = self.rule(&fields, above, depth) {
                siblings.add(rule, &fields);
                self.rule_count += 1;
            }
        }
    }

    fn rule(
        &mut self,
        fields: &Fields,
        above: Option<&Arc<RulePath>>,
        depth: usize,
    ) -> Option<Rule> {
        let key = fields.required_text(descriptor::KEY);
        let selector = values::selector(fields);
        let (fold, prefix) = (values::fold(fields), values::prefix(fields));
        let mut limits = self.limits(fields);
        let metadata =
            fields.get(descriptor::METADATA).and_then(|node| metadata::read(node, self.report));
        let [shared, shadow, quota, detailed_metric, value_to_metric] = [
            descriptor::SHARE_THRESHOLD,
            descriptor::SHADOW_MODE,
            descriptor::QUOTA_MODE,
            descriptor::DETAILED_METRIC,
            descriptor::VALUE_TO_METRIC,
        ]
        .map(|key| fields.flag(key));
        let value = selector.as_ref().map(Selector::label).unwrap_or_default();
        let path = Arc::new(RulePath::new(
            &self.domain,
            above,
            key.unwrap_or_default(),
            &value,
            shared,
            value_to_metric,
        ));
        limits.limits.iter_mut().for_each(|limit| limit.id = path.id.with(limit.tag));
        let mut children = Siblings::default();
        self.rules(fields.maps(descriptor::DESCRIPTORS), &mut children, Some(&path), depth + 1);

        let (key, selector) = (key?, selector?);
        if key.contains('*') {
            fields.forbid(
                descriptor::CIDR,
                "cannot be used with a `*` in the key",
                "name the key in full",
            );
        } else if shared && matches!(selector, Selector::Exact(_) | Selector::Any) {
            let label = label(key, fields.text(descriptor::VALUE).unwrap_or_default());
            let reason = format!("needs a `*` or a `cidr`, and the rule {label} has neither");
            fields.forbid(
                descriptor::SHARE_THRESHOLD,
                &reason,
                "`value: \"*\"` gives all values one counter",
            );
        }
        if shared {
            let reason =
                "cannot be used with `share_threshold`, which gives all values one counter";
            fields.forbid(descriptor::PREFIX, reason, "keep one of them");
        }
        Some(Rule {
            path,
            selector,
            fold,
            prefix,
            detailed_metric,
            number: self.rule_count,
            limits: limits.limits.into(),
            unlimited: limits.unlimited,
            replaces: limits.replaces.into(),
            shadow,
            quota,
            metadata: metadata.filter(|metadata| !metadata.is_empty()).map(Arc::new),
            children: (!children.spans.is_empty()).then(|| self.finish(children).into()),
        })
    }

    /// Readies a level for matching, once all its rules are read.
    pub(super) fn finish(&self, Siblings { rules, spans, .. }: Siblings) -> Rules {
        rules.build_indexes();
        if self.options.warn {
            let folding = rules.iter().filter(|rule| rule.fold != Fold::NONE);
            let folding: HashMap<_, _> = folding.map(|rule| (&rule.path.key, rule)).collect();
            for ((rule, eclipsed_by), at) in rules.eclipses().zip(spans) {
                self.warn_if_unreachable(rule, eclipsed_by, at);
                self.warn_if_unfolded(rule, folding.get(&rule.path.key).copied(), at);
            }
        }
        rules
    }

    fn warn_if_unreachable(&self, rule: &Rule, eclipsed_by: Option<&Rule>, at: Span) {
        let never = |what: &str, help| {
            self.report.warn(at, format!("the rule {} can never match{what}", name(rule)), help)
        };
        if rule.path.parent.is_none() && matches!(&*rule.path.key, "weir.release" | "weir.report") {
            never(": Weir itself answers such descriptors", "remove it");
        } else if let Some(other) = eclipsed_by {
            let help = if matches!(rule.selector, Selector::Any) && !rule.path.key.contains('*') {
                "a wildcard comes before a rule with no value; remove one of them"
            } else {
                "the first wildcard wins, so put this one before it"
            };
            let except = if rule.path.value.is_empty() { "" } else { " more than its own text" };
            never(&format!("{except}: {} takes all its values", name(other)), help);
        }
    }

    fn warn_if_unfolded(&self, rule: &Rule, folding_sibling: Option<&Rule>, at: Span) {
        let by_text = matches!(rule.selector, Selector::Exact(_) | Selector::Wildcard(_));
        if let Some(sibling) = folding_sibling.filter(|_| by_text && rule.fold == Fold::NONE) {
            let message = format!(
                "another spelling avoids the rule {}, which does not fold as {} does",
                name(rule),
                name(sibling)
            );
            self.report.warn(at, message, "give both the same `fold`");
        }
    }
}

impl Siblings {
    fn add(&mut self, rule: Rule, fields: &Fields) {
        let claims = match &rule.selector {
            Selector::Ranges(ranges) => ranges.iter().copied().map(Claim::Range).collect(),
            _ => vec![Claim::Value(rule.fold.apply(rule.path.value.as_bytes()).into())],
        };
        for claim in claims {
            let claim = (rule.path.key.clone(), claim);
            let Some(&first) = self.claimed.get(&claim) else {
                self.claimed.insert(claim, fields.span);
                continue;
            };
            let label = match claim.1 {
                Claim::Value(_) => label(&rule.path.key, &rule.path.value),
                Claim::Range(range) => label(&rule.path.key, &range.to_string()),
            };
            let message =
                format!("the rule {label} is also defined at {}", fields.report.locate(first));
            fields.report.add(
                fields.span,
                message,
                "keep one; `rate_limits` gives a rule several limits",
            );
        }
        self.rules.add(rule);
        self.spans.push(fields.span);
    }
}

fn name(rule: &Rule) -> String {
    label(&rule.path.key, &rule.path.value)
}

fn label(key: &str, value: &str) -> String {
    Quoted(&text::level(key, &credentials::redact(key, value))).to_string()
}
