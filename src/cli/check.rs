use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::PolicyFlags;
use crate::policy::{self, Policy};
use crate::text::Count;

#[derive(clap::Args)]
pub(super) struct Check {
    /// Policy files, or directories of them; ConfigMap manifests work too
    #[arg(required = true)]
    policy: Vec<PathBuf>,
    #[command(flatten)]
    reading: PolicyFlags,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let policy =
            Policy::load(&self.policy, policy::Options { warn: true, ..self.reading.options() })?;
        for warning in policy.warnings() {
            eprint!("{warning}\n\n");
        }
        let (domains, rules) =
            (Count(policy.domain_count(), "domain"), Count(policy.rule_count(), "rule"));
        super::print(format!("ok: {domains}, {rules}\n"))
    }
}
