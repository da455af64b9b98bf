use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::{CallArgs, PolicyFlags};
use crate::engine::admin::DescriptorExplanation;
use crate::text::Escaped;
use crate::{Call, Descriptor, Engine, Policy};

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 0 if every descriptor has a limit or is unlimited, 1 if not, and 2 on failure.

Example:
  weir explain policy.yaml shop route=api,user=ann remote_address=10.0.0.7"
)]
pub(super) struct Explain {
    /// A policy file, or a directory of them
    policy: PathBuf,
    #[command(flatten)]
    call: CallArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: PolicyFlags,
}

impl Explain {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let engine = Engine::new(Policy::load(&[self.policy], self.reading.options())?);
        let request = self.call.request();
        let descriptors = request.descriptors.iter().map(|descriptor| {
            descriptor
                .entries
                .iter()
                .fold(Descriptor::default(), |all, it| all.entry(&it.key, &it.value))
        });
        let call = descriptors.fold(Call::new(&request.domain), Call::descriptor);
        let explanation = super::block_on(async { Ok(engine.0.explain(&call).await?) })?;
        let descriptors = &explanation.descriptors;
        let text = if self.json {
            serde_json::to_string(&explanation)? + "\n"
        } else {
            descriptors.iter().map(describe).collect()
        };
        super::print_and_exit(
            text,
            ExitCode::from(u8::from(descriptors.iter().any(|it| it.problem.is_some()))),
        )
    }
}

fn describe(DescriptorExplanation { usage, problem, nearest }: &DescriptorExplanation) -> String {
    let modes = [(usage.shadow_mode, "shadow"), (usage.quota_mode, "quota")];
    let rows = (usage.rule.iter().map(|rule| ("rule", rule.clone())))
        .chain(usage.counted_as.iter().map(|counted| ("counter", counted.clone())))
        .chain(usage.limits.iter().map(|limit| ("limit", limit.title())))
        .chain(usage.unlimited.then(|| ("limit", "unlimited".into())))
        .chain(modes.into_iter().filter(|(on, _)| *on).map(|(_, mode)| ("mode", mode.into())))
        .chain(problem.iter().map(|problem| ("no limit", problem.clone())))
        .chain(nearest.iter().map(|nearest| ("nearest", nearest.clone())));
    let rows = rows.map(|(label, text)| format!("  {label:<9} {}\n", Escaped(text.as_bytes())));
    format!("{}\n{}", usage.descriptor, rows.collect::<String>())
}
