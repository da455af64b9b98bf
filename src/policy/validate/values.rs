//! Which values a rule matches, and how it reads them.

use ipnet::IpNet;

use super::{fields::Fields, keys};
use crate::policy::document::{Node, Value};
use crate::policy::rules::address::{self, Prefix};
use crate::policy::rules::{Fold, Selector, Wildcard};

pub(super) fn selector(fields: &Fields) -> Option<Selector> {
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
    address::range(node.text().unwrap_or_default().trim()).or_else(|| {
        let message = format!("`cidr` cannot be {}", node.describe());
        fields.report.fail(node.span, message, "write a range such as `10.0.0.0/8` or `fd00::/8`")
    })
}

pub(super) fn prefix(rule: &Fields) -> Option<Prefix> {
    let usual = Prefix::default();
    let Some(node) = rule.get("prefix") else { return rule.has("cidr").then_some(usual) };
    let fields = Fields::of(node, &keys::PREFIX, rule.report)?;
    let length = |key, most, usual| fields.count(key, 0..=most).map_or(usual, |bits| bits as u8);
    Some(Prefix { v4: length("v4", 32, usual.v4), v6: length("v6", 128, usual.v6) })
}

pub(super) fn fold(rule: &Fields) -> Fold {
    let Some(node) = rule.get("fold") else { return Fold::NONE };
    if rule.has("cidr") {
        rule.forbid("fold", "has no meaning for `cidr`, which reads any spelling", "remove it");
        return Fold::NONE;
    }
    let items = match &node.value {
        Value::List(items) => items,
        _ => std::slice::from_ref(node),
    };
    let mut fold = Fold::NONE;
    for item in items {
        match item.text().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "case" => fold.case = true,
            "trailing_slash" => fold.trailing_slash = true,
            _ => rule.report.add(
                item.span,
                format!("`fold` cannot be {}", item.describe()),
                "write `case`, `trailing_slash` or `[case, trailing_slash]`",
            ),
        }
    }
    fold
}
