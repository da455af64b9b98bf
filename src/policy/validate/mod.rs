//! The one validator: it turns documents into a policy, and goes on after each mistake so that one
//! run reports them all.

mod controller;
pub(super) mod fields;
pub(super) mod keys;
pub(super) mod kinds;
mod limit;
mod metadata;
mod rule;
mod scalar;
pub(super) mod schema;
mod values;

use hashbrown::HashMap;

use self::{controller::Controllers, fields::Fields, rule::Siblings};
use super::document::{Node, Quoted, Report, Span, config_map, yaml};
use super::{Domain, Mistake, Mistakes, Options, Policy, Source, rules::RulePath};

pub(super) fn policy(
    sources: &[Source],
    options: Options,
    mistakes: Vec<Mistake>,
) -> Result<Policy, Mistakes> {
    let report = Report::new(sources);
    let parsed = (0..).zip(sources).flat_map(|(index, source)| {
        yaml::parse(index, &source.text, &report)
            .into_iter()
            .flat_map(|it| config_map::unwrap(it, &source.text, &report))
    });
    match documents(parsed, &report, options, mistakes)? {
        policy if policy.domains.is_empty() => {
            let help = "a policy is a YAML file that starts with `domain: NAME`";
            Err(Mistakes(vec![Mistake::general("found no policy".into(), Some(help.into()))]))
        }
        policy => Ok(policy),
    }
}

pub(super) fn documents(
    documents: impl IntoIterator<Item = Node>,
    report: &Report,
    options: Options,
    mut mistakes: Vec<Mistake>,
) -> Result<Policy, Mistakes> {
    let mut validator = Validator {
        report,
        options,
        rule_count: 0,
        domain: String::new(),
        controllers: Controllers::default(),
    };
    let mut domains = HashMap::new();
    documents.into_iter().for_each(|document| validator.document(&document, &mut domains));
    let finish = |(number, (name, draft)): (usize, (Box<str>, Draft))| {
        let (id, rules) =
            (RulePath::new(&name, None, "", "", false, false).id, validator.finish(draft.siblings));
        (name.as_bytes().into(), Domain { name, id, number, rules, ..Domain::default() })
    };
    let mut domains: HashMap<Box<[u8]>, _> = domains.into_iter().enumerate().map(finish).collect();
    let (rule_count, controllers) = (validator.rule_count, validator.controllers.finish(report));

    let (found, warnings) = report.finish();
    mistakes.extend(found);
    if !mistakes.is_empty() {
        return Err(Mistakes(mistakes));
    }
    for (place, spec) in controllers.iter().enumerate() {
        let domain = domains.entry(spec.domain.as_bytes().into()).or_default();
        domain.controllers.insert(spec.name.as_bytes().into(), place);
    }
    Ok(Policy { domains, controllers, rule_count, warnings, options })
}

struct Validator<'a> {
    report: &'a Report<'a>,
    options: Options,
    rule_count: usize,
    /// The domain that is being read.
    domain: String,
    controllers: Controllers,
}

/// A domain that more documents may add to.
#[derive(Default)]
struct Draft {
    declared_at: Span,
    siblings: Siblings,
}

impl Validator<'_> {
    fn document(&mut self, document: &Node, domains: &mut HashMap<Box<str>, Draft>) {
        let Some(fields) = Fields::of(document, &keys::document::PLACE, self.report) else {
            return;
        };
        fields.text(keys::document::NAME);
        let mut nameless = Draft::default();
        let name = fields.required_text(keys::document::DOMAIN);
        self.domain = name.unwrap_or_default().into();
        self.controllers.define(&self.domain, &fields);
        let domain = match name {
            Some(name) => {
                let at = fields.value_span(keys::document::DOMAIN);
                let new = || Draft { declared_at: at, ..Draft::default() };
                let domain = domains.entry(name.into()).or_insert_with(new);
                if domain.declared_at == at || self.options.merge_domains {
                    domain
                } else {
                    let first = self.report.locate(domain.declared_at);
                    let message = format!("the domain {} is also defined at {first}", Quoted(name));
                    let help = "join the two, or set MERGE_DOMAIN_CONFIG=true";
                    self.report.add(at, message, help);
                    &mut nameless
                }
            }
            None => &mut nameless,
        };
        self.rules(fields.maps(keys::document::DESCRIPTORS), &mut domain.siblings, None, 1);
    }
}
