//! Policy from xDS resources. They become the same documents as files do, for the same validator.

mod overlay;

use pbjson_types::value::Kind;

use self::overlay::Overlay;
use super::document::{Node, Report, Span, Value, yaml};
use super::validate::keys::{descriptor, document, limit, replaced};
use super::{Mistakes, Options, Policy, Source, credentials, validate};
use crate::proto::rate_limit_response::rate_limit::Unit;
use crate::proto::xds::{RateLimitConfig, RateLimitDescriptor, RateLimitPolicy};
use crate::text;

/// The policy that these resources make, with the overlay's keys added. No resources is no mistake.
pub(crate) fn policy(
    resources: &[RateLimitConfig],
    overlay: &Source,
    options: Options,
) -> Result<Policy, Mistakes> {
    let report = Report::new(std::slice::from_ref(overlay));
    let overlay = Overlay::read(&yaml::parse(0, &overlay.text, &report), &report);
    let converter = Converter { report: &report, overlay: &overlay };
    let mut documents: Vec<_> =
        resources.iter().map(|resource| converter.document(resource)).collect();
    // With no resources to apply it to, the overlay's own mistakes should still show.
    if resources.is_empty() {
        documents.extend(overlay.samples(&report));
        return validate::documents(documents, &report, options, Vec::new())
            .map(|_| Policy { options, ..Policy::default() });
    }
    validate::documents(documents, &report, options, Vec::new())
}

struct Converter<'a> {
    report: &'a Report<'a>,
    overlay: &'a Overlay,
}

impl Converter<'_> {
    fn document(&self, resource: &RateLimitConfig) -> Node {
        let at = self
            .report
            .place(format!("xDS resource {:?}, domain {:?}", resource.name, resource.domain));
        let rules =
            resource.descriptors.iter().map(|rule| self.rule(rule, &resource.domain, [""; 2]));
        let fields = [
            (document::DOMAIN.name, at.text(&resource.domain)),
            (document::DESCRIPTORS.name, at.list(rules)),
            (document::CONTROLLERS.name, at.list(self.overlay.controllers(&resource.domain))),
        ];
        at.map(fields)
    }

    /// `above` is the parent's path, in full and as logs may show it.
    fn rule(&self, rule: &RateLimitDescriptor, domain: &str, above: [&str; 2]) -> Node {
        let separator = if above[0].is_empty() { "" } else { " > " };
        let below =
            |above, value: &str| format!("{above}{separator}{}", text::level(&rule.key, value));
        let path = below(above[0], &rule.value);
        let shown = below(above[1], &credentials::redact(&rule.key, &rule.value));
        let at = self.report.place(format!("xDS domain {domain:?}, rule {shown:?}"));
        let flags = [
            (descriptor::SHADOW_MODE.name, rule.shadow_mode),
            (descriptor::DETAILED_METRIC.name, rule.detailed_metric),
            (descriptor::QUOTA_MODE.name, rule.quota_mode),
        ];
        let mut fields = vec![
            (descriptor::KEY.name, at.text(&rule.key)),
            (descriptor::VALUE.name, at.text(&rule.value)),
        ];
        fields.extend(
            flags.into_iter().filter(|(_, set)| *set).map(|(key, _)| (key, at.plain(true))),
        );
        fields.extend(self.overlay.rule_keys(domain, &path));
        fields.push((
            descriptor::DESCRIPTORS.name,
            at.list(rule.descriptors.iter().map(|child| self.rule(child, domain, [&path, &shown]))),
        ));
        fields.extend(rule.metadata.clone().map(|metadata| {
            (descriptor::METADATA.name, free_form(&Some(Kind::StructValue(metadata)), at))
        }));
        fields.extend(rule.rate_limit.as_ref().map(|it| {
            let limit = limit(it, at);
            (
                descriptor::RATE_LIMIT.name,
                if it.unlimited { limit } else { self.overlay.apply(limit, domain, &path) },
            )
        }));
        at.map(fields)
    }
}

fn limit(limit: &RateLimitPolicy, at: Span) -> Node {
    let unit =
        Unit::try_from(limit.unit).map_or(limit.unit.to_string(), |unit| unit.as_str_name().into());
    at.map([
        (limit::UNIT.name, at.text(&unit)),
        (limit::REQUESTS_PER_UNIT.name, at.plain(limit.requests_per_unit)),
        (limit::UNLIMITED.name, at.plain(limit.unlimited)),
        (limit::NAME.name, at.text(&limit.name)),
        (
            limit::REPLACES.name,
            at.list(
                limit
                    .replaces
                    .iter()
                    .map(|replaced| at.map([(replaced::NAME.name, at.text(&replaced.name))])),
            ),
        ),
    ])
}

fn free_form(kind: &Option<Kind>, at: Span) -> Node {
    match kind {
        None | Some(Kind::NullValue(_)) => Node { span: at, value: Value::Null },
        Some(Kind::BoolValue(value)) => at.plain(value),
        Some(Kind::NumberValue(value)) => at.plain(value),
        Some(Kind::StringValue(text)) => at.text(text),
        Some(Kind::ListValue(list)) => {
            at.list(list.values.iter().map(|item| free_form(&item.kind, at)))
        }
        Some(Kind::StructValue(map)) => {
            at.map(map.fields.iter().map(|(key, value)| (key.as_str(), free_form(&value.kind, at))))
        }
    }
}
