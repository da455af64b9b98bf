//! `usage`, `reset` and `override`.

use std::fmt::Write as _;
use std::process::ExitCode;

use anyhow::Result;
use http::Method;
use serde::{Deserialize, de::DeserializeOwned};

use super::flags::{AdminFlags, CallArgs};
use super::{print, values};
use crate::proto::RateLimitDescriptor;
use crate::server::NewOverride;
use crate::text::{self, Escaped};
use crate::{DescriptorUsage, Override, TextEntry, Usage};

#[derive(clap::Args)]
pub(super) struct Counters {
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    admin: AdminFlags,
}

#[derive(clap::Subcommand)]
pub(super) enum Overrides {
    /// Give one descriptor a limit of its own
    Set {
        #[command(flatten)]
        target: Target,
        /// The hits that a window admits, in place of the policy's; 0 blocks
        #[arg(value_parser = size, allow_negative_numbers = true)]
        limit: u64,
        /// End the override after this long, such as 1h or 30d
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
        #[command(flatten)]
        admin: AdminFlags,
    },
    /// Return a descriptor to the policy's limit
    Remove {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        admin: AdminFlags,
    },
    /// List the overrides in force
    List(AdminFlags),
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The descriptor's domain
    domain: String,
    /// The descriptor, as KEY=VALUE,KEY=VALUE
    #[arg(value_parser = values::descriptor)]
    descriptor: RateLimitDescriptor,
    /// Which of the rule's rate_limits
    #[arg(long)]
    name: Option<String>,
}

impl Counters {
    /// Calls `/v1/usage` or `/v1/reset`.
    pub fn run(self, path: &str) -> Result<ExitCode> {
        let answer = self.admin.call(Method::POST, path, &self.call.request())?;
        show(&self.admin, &answer, |usage: Usage| {
            usage.descriptors.iter().map(describe_usage).collect()
        })
    }
}

impl Overrides {
    pub fn run(self) -> Result<ExitCode> {
        const PATH: &str = "/v1/overrides";
        #[derive(Deserialize)]
        struct Removal {
            removed: bool,
        }
        #[derive(Deserialize)]
        struct List {
            overrides: Vec<Override>,
        }
        match self {
            Self::Set { target, limit, expires_in, admin } => {
                let new = NewOverride { limit: Some(limit), expires_in, ..target.into() };
                show(&admin, &admin.call(Method::PUT, PATH, &new)?, |it| describe_override(&it))
            }
            Self::Remove { target, admin } => {
                let answer = admin.call(Method::DELETE, PATH, &NewOverride::from(target))?;
                show(&admin, &answer, |it: Removal| {
                    if it.removed { "removed\n" } else { "there was no such override\n" }.into()
                })
            }
            Self::List(admin) => show(&admin, &admin.call(Method::GET, PATH, &())?, |it: List| {
                it.overrides.iter().map(describe_override).collect()
            }),
        }
    }
}

impl From<Target> for NewOverride {
    fn from(Target { domain, descriptor, name }: Target) -> Self {
        let entries = descriptor
            .entries
            .into_iter()
            .map(|it| TextEntry { key: it.key, value: it.value })
            .collect();
        Self { domain, entries, name, limit: None, expires_in: None, expires_at: None }
    }
}

/// Rust would read `+500` as 500, where its writer means 500 more.
fn size(text: &str) -> Result<u64, &'static str> {
    if text.trim_start().starts_with(['+', '-']) {
        return Err("an override is the whole new size, not a change; write it without a sign");
    }
    text.trim().parse().or(Err("write a whole number, such as 500"))
}

fn show<T: DeserializeOwned>(
    admin: &AdminFlags,
    answer: &[u8],
    describe: impl FnOnce(T) -> String,
) -> Result<ExitCode> {
    print(if admin.json {
        format!("{}\n", String::from_utf8_lossy(answer))
    } else {
        describe(serde_json::from_slice(answer)?)
    })
}

fn describe_usage(usage: &DescriptorUsage) -> String {
    let counted = usage.counted_as.as_ref().map(|it| format!(", counted as {it}"));
    let mut text = format!("{}{}\n", usage.descriptor, counted.unwrap_or_default());
    for limit in &usage.limits {
        let _ = writeln!(
            text,
            "  {}: {} used, {} left, reset in {}s",
            Escaped(limit.title().as_bytes()),
            limit.used,
            limit.remaining,
            limit.reset_seconds
        );
    }
    match usage.limits[..] {
        [] if usage.unlimited => text + "  unlimited\n",
        [] => text + "  no limit applies\n",
        _ => text,
    }
}

fn describe_override(Override { target, limit, expires_at }: &Override) -> String {
    let shown = text::descriptor(target.entries.iter().map(|it| (&it.key, &it.value)));
    let name = target.name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
    let until = expires_at.map_or(String::new(), |at| format!(" until {at:.0}"));
    format!("{}\n", Escaped(format!("{} {shown}{name}: {limit}{until}", target.domain).as_bytes()))
}
