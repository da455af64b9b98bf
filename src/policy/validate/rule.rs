//! The items of a `descriptors` list.

use std::net::IpAddr;
use std::sync::Arc;

use hashbrown::HashMap;
use ipnet::{IpNet, Ipv4Net};

use super::{Validator, fields::Fields, keys, metadata};
use crate::MAX_ENTRIES;
use crate::policy::document::{Node, Quoted, Span, Value};
use crate::policy::rules::{Rule, RulePath, Rules, Selector, Wildcard};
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
    Value(Box<str>),
    Range(IpNet),
}

impl Validator<'_> {
    /// Reads the `descriptors` of `parent`, which are `depth` entries down.
    pub(super) fn rules(
        &mut self,
        parent: &Fields,
        siblings: &mut Siblings,
        above: Option<&Arc<RulePath>>,
        depth: usize,
    ) {
        for item in parent.list("descriptors") {
            give_way();
            let Some(fields) = Fields::of(item, &keys::RULE, self.report) else { continue };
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
        let key = fields.required_text("key", "key: user");
        let selector = selector(fields);
        let limits = self.limits(fields);
        let metadata = fields.get("metadata").and_then(|node| metadata::read(node, self.report));
        let [shared, shadow, quota, detailed_metric, value_to_metric] =
            ["share_threshold", "shadow_mode", "quota_mode", "detailed_metric", "value_to_metric"]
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
        let mut children = Siblings::default();
        self.rules(fields, &mut children, Some(&path), depth + 1);

        let (key, selector) = (key?, selector?);
        if key.contains('*') {
            fields.forbid("cidr", "cannot be used with a `*` in the key", "name the key in full");
        } else if shared && matches!(selector, Selector::Exact(_) | Selector::Any) {
            let label = label(key, fields.text("value").unwrap_or_default());
            let reason = format!("needs a `*` or a `cidr`, and the rule {label} has neither");
            fields.forbid(
                "share_threshold",
                &reason,
                "`value: \"*\"` gives all values one counter",
            );
        }
        Some(Rule {
            path,
            selector,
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
            rules
                .eclipses()
                .zip(spans)
                .for_each(|((rule, by), at)| self.warn_if_unreachable(rule, by, at));
        }
        rules
    }

    fn warn_if_unreachable(&self, rule: &Rule, eclipsed_by: Option<&Rule>, at: Span) {
        let name = |rule: &Rule| label(&rule.path.key, &rule.path.value);
        let never = |reason: &str, help| {
            self.report.warn(at, format!("the rule {} can never match: {reason}", name(rule)), help)
        };
        if rule.path.parent.is_none() && matches!(&*rule.path.key, "weir.release" | "weir.report") {
            never("Weir itself answers such descriptors", "remove it");
        } else if let Some(other) = eclipsed_by {
            let help = if matches!(rule.selector, Selector::Any) && !rule.path.key.contains('*') {
                "a wildcard comes before a rule with no value; remove one of them"
            } else {
                "the first wildcard wins, so put this one before it"
            };
            never(&format!("{} takes all its values", name(other)), help);
        }
    }
}

impl Siblings {
    fn add(&mut self, rule: Rule, fields: &Fields) {
        let claims = match &rule.selector {
            Selector::Exact(value) => vec![Claim::Value(value.clone())],
            Selector::Wildcard(pattern) => vec![Claim::Value(pattern.as_str().into())],
            Selector::Any => vec![Claim::Value("".into())],
            Selector::Ranges(ranges) => ranges.iter().copied().map(Claim::Range).collect(),
        };
        for claim in claims {
            let claim = (rule.path.key.clone(), claim);
            let Some(&first) = self.claimed.get(&claim) else {
                self.claimed.insert(claim, fields.span);
                continue;
            };
            let label = match claim.1 {
                Claim::Value(value) => label(&rule.path.key, &value),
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

fn label(key: &str, value: &str) -> String {
    Quoted(&text::level(key, value)).to_string()
}

fn selector(fields: &Fields) -> Option<Selector> {
    match (fields.text("value"), fields.get("cidr")) {
        (Some(_), Some(_)) => {
            fields.fail("cidr", "`cidr` cannot be used with `value`", "keep one of them")
        }
        (Some(value), None) if value.contains('*') => {
            Some(Selector::Wildcard(Wildcard::new(value)))
        }
        (Some(value), None) => Some(Selector::Exact(value.into())),
        (None, None) => Some(Selector::Any),
        (None, Some(cidr)) => {
            let items = match &cidr.value {
                Value::List(items) if !items.is_empty() => items,
                _ => std::slice::from_ref(cidr),
            };
            let mut ranges: Vec<_> = items.iter().filter_map(|item| range(item, fields)).collect();
            ranges.sort_unstable();
            ranges.dedup();
            Some(Selector::Ranges(ranges.into()))
        }
    }
}

fn range(node: &Node, fields: &Fields) -> Option<IpNet> {
    let text = node.text().unwrap_or_default().trim();
    let Some(range) = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
    else {
        let message = format!("`cidr` cannot be {}", node.describe());
        return fields.report.fail(
            node.span,
            message,
            "write a range such as `10.0.0.0/8` or `fd00::/8`",
        );
    };
    // Requests' IPv4-mapped addresses are matched as IPv4, so such ranges must be too.
    match (range.network().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V4(network), Some(length)) => Ipv4Net::new(network, length).ok().map(IpNet::V4),
        _ => Some(range.trunc()),
    }
}
