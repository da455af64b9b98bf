//! Which values a rule matches, and how it reads them.

use ipnet::IpNet;

use super::fields::Fields;
use super::keys::{descriptor, prefix};
use crate::policy::document::{Node, Value};
use crate::policy::rules::address::{self, Prefix};
use crate::policy::rules::{Fold, Selector, Wildcard};

pub(super) fn selector(fields: &Fields) -> Option<Selector> {
    match (fields.text(descriptor::VALUE), fields.get(descriptor::CIDR)) {
        (Some(_), Some(_)) => {
            fields.fail(descriptor::CIDR, "`cidr` cannot be used with `value`", "keep one of them")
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
    if !rule.has(descriptor::PREFIX) {
        return rule.has(descriptor::CIDR).then_some(usual);
    }
    let fields = rule.map(descriptor::PREFIX)?;
    Some(Prefix {
        v4: fields.bits(prefix::V4).unwrap_or(usual.v4),
        v6: fields.bits(prefix::V6).unwrap_or(usual.v6),
    })
}

pub(super) fn fold(rule: &Fields) -> Fold {
    if rule.has(descriptor::CIDR) {
        rule.forbid(
            descriptor::FOLD,
            "has no meaning for `cidr`, which reads any spelling",
            "remove it",
        );
        return Fold::NONE;
    }
    rule.choices(descriptor::FOLD).into_iter().fold(Fold::NONE, |all, one| Fold {
        case: all.case || one.case,
        trailing_slash: all.trailing_slash || one.trailing_slash,
    })
}
