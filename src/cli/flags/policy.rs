//! How commands that need no server find their policy.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::PolicyFlags;
use crate::policy::{Options, Policy};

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
