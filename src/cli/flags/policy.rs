//! How a policy is found and read.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum, builder::PossibleValue};

use crate::cli::variables::Switch;
use crate::policy::{DefaultAlgorithm, Options, Policy};

#[derive(Args)]
#[command(next_help_heading = "Reading policies")]
pub(in crate::cli) struct PolicyFlags {
    /// Join documents that name the same domain
    #[arg(long, env = "MERGE_DOMAIN_CONFIG", switch(), default_value = "false")]
    merge_domain_config: bool,
    /// The algorithm of the limits that name none
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = "Algorithms")]
    default_algorithm: Option<DefaultAlgorithm>,
    /// Skip files and directories whose names start with a dot
    #[arg(long, env = "RUNTIME_IGNOREDOTFILES", switch(), default_value = "false")]
    runtime_ignoredotfiles: bool,
    /// Make `unit: month` the UTC calendar month, not 30 days
    #[arg(long, env = "USE_CALENDAR_MONTH_RATE_LIMIT", switch(), default_value = "false")]
    use_calendar_month_rate_limit: bool,
}

impl PolicyFlags {
    pub fn options(&self) -> Options {
        Options {
            merge_domains: self.merge_domain_config,
            ignore_dotfiles: self.runtime_ignoredotfiles,
            calendar_months: self.use_calendar_month_rate_limit,
            default_algorithm: self.default_algorithm,
            ..Default::default()
        }
    }
}

impl ValueEnum for DefaultAlgorithm {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<DefaultAlgorithm>> =
            LazyLock::new(|| DefaultAlgorithm::named().map(|(_, it)| it).collect());
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Self::named().find(|(_, it)| it == self).map(|(name, _)| name.into())
    }
}

#[derive(Args)]
pub(in crate::cli) struct DomainArgs {
    /// Policy files, or directories of them
    #[arg(required = true)]
    policy: Vec<PathBuf>,
    /// Which domain, if the policy has several
    #[arg(long)]
    domain: Option<String>,
    #[command(flatten)]
    reading: PolicyFlags,
}

impl DomainArgs {
    /// The policy, and the name of one of its domains.
    pub fn load(&self, adjust: impl Fn(Options) -> Options) -> Result<(Policy, String)> {
        let policy = Policy::load(&self.policy, adjust(self.reading.options()))?;
        let mut names: Vec<_> = policy.domains().map(|domain| domain.name.to_string()).collect();
        names.sort();
        match (&self.domain, &names[..]) {
            (Some(name), _) if names.contains(name) => Ok((policy, name.clone())),
            (None, [only]) => Ok((policy, only.clone())),
            _ => bail!("name one of the policy's domains with --domain: {}", names.join(", ")),
        }
    }
}
