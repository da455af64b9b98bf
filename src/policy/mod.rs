//! Policy: which limits apply to which descriptors.
//!
//! A [`Source`] is parsed into documents, one validator checks them and reports every mistake, and
//! what it builds is a tree of rules that is ready for matching.

mod credentials;
mod document;
mod domain;
mod limit;
mod mistake;
mod restarts;
mod rules;
mod source;
mod span;
mod validate;
#[cfg(feature = "server")]
pub(crate) mod xds;

pub(crate) use domain::{Domain, Match};
pub(crate) use limit::{Charge, Limit};
pub use mistake::{Mistake, Mistakes};
pub(crate) use restarts::Restart;
pub use rules::Metadata;
pub(crate) use rules::{Counted, Rule, RulePath, Rules, Selector, address};
pub use source::Source;
pub(crate) use source::{Stamp, read, stamps};
pub(crate) use validate::schema::schema;

use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::control::Spec;

/// How policies are found and read.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Join documents that name the same domain, instead of refusing them.
    pub merge_domains: bool,
    /// Skip files and directories whose names start with a dot.
    pub ignore_dotfiles: bool,
    /// Make `unit: month` the UTC calendar month in fixed windows that have no `align`.
    pub calendar_months: bool,
    /// The algorithm of the limits that name none and have no `align`.
    pub default_algorithm: Option<DefaultAlgorithm>,
    /// Look for rules that can never match: see [`Policy::warnings`].
    pub warn: bool,
    /// The algorithm of every rate limit, whatever it names.
    pub(crate) forced_algorithm: Option<DefaultAlgorithm>,
}

/// An algorithm that can stand in for a fixed window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are named as in a policy")]
pub enum DefaultAlgorithm {
    FixedWindow,
    SlidingLog,
    SlidingCounter,
    SlidingWindow,
    TokenBucket,
    LeakyBucket,
}

/// The rules of one or more domains, checked and ready for an [`Engine`](crate::Engine).
#[derive(Debug, Default)]
pub struct Policy {
    domains: HashMap<Box<[u8]>, Domain>,
    controllers: Vec<Arc<Spec>>,
    rule_count: usize,
    warnings: Vec<Mistake>,
    options: Options,
}

impl Policy {
    /// Reads a policy from YAML text, with the default options.
    pub fn parse(yaml: &str) -> Result<Self, Mistakes> {
        Self::from_sources(
            &[Source { name: "policy".into(), text: yaml.into() }],
            Options::default(),
        )
    }

    /// Reads the policy in these files and directories.
    pub fn load(paths: &[impl AsRef<Path>], options: Options) -> Result<Self, Mistakes> {
        let (sources, unreadable) = source::read(paths, options);
        Self::assemble(&sources, options, unreadable)
    }

    /// Reads a policy from texts that are in memory.
    pub fn from_sources(sources: &[Source], options: Options) -> Result<Self, Mistakes> {
        Self::assemble(sources, options, Vec::new())
    }

    /// `earlier` are the mistakes that were found in getting the sources.
    pub(crate) fn assemble(
        sources: &[Source],
        options: Options,
        earlier: Vec<Mistake>,
    ) -> Result<Self, Mistakes> {
        validate::policy(sources, options, earlier)
    }

    /// How many domains it has.
    pub fn domain_count(&self) -> usize {
        self.domains.len()
    }

    /// How many rules it has, nested ones included.
    pub fn rule_count(&self) -> usize {
        self.rule_count
    }

    /// What is allowed but probably not meant, if [`Options::warn`] was set.
    pub fn warnings(&self) -> &[Mistake] {
        &self.warnings
    }

    pub(crate) fn domain(&self, name: &[u8]) -> Option<&Domain> {
        self.domains.get(name)
    }

    pub(crate) fn domains(&self) -> impl Iterator<Item = &Domain> {
        self.domains.values()
    }

    /// Visits each limit, with whether the policy bounds the number of its counters.
    pub(crate) fn visit_limits(&mut self, visit: &mut impl FnMut(&mut Limit, bool)) {
        self.domains.values_mut().for_each(|domain| domain.rules.visit_limits(true, visit));
    }

    pub(crate) fn controllers(&self) -> &[Arc<Spec>] {
        &self.controllers
    }

    pub(crate) fn options(&self) -> Options {
        self.options
    }
}
