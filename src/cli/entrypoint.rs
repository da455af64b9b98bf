//! The image's entrypoint, which stands in both for envoyproxy/ratelimit's and for a plain command.

use std::ffi::OsString;
use std::path::Path;

use clap::Subcommand;

use super::{Command, values};

const POLICIES: &str = "/etc/weir";

/// The command line that a container with these arguments means.
pub(super) fn command_line(arguments: &[OsString]) -> Vec<OsString> {
    let words = |words: &[&str]| words.iter().map(OsString::from).collect::<Vec<_>>();
    let names_policy =
        ["RUNTIME_ROOT", "CONFIG_TYPE"].into_iter().any(|it| values::variable(it).is_some());
    match arguments.first() {
        Some(program) if Path::new(program).ends_with("weir") => arguments.into(),
        Some(command) if command.to_str().is_some_and(Command::has_subcommand) => {
            [&words(&["weir"]), arguments].concat()
        }
        None if !names_policy && Path::new(POLICIES).exists() => {
            words(&["weir", "serve", POLICIES, "--grpc=0.0.0.0:8081", "--http=0.0.0.0:8080"])
        }
        _ => words(&["ratelimit"]),
    }
}
