//! The binary under the name `ratelimit`.

mod deployers;
mod image;
mod listeners;
mod statsd;
mod tls;
mod variables;
mod xds;

use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use crate::support::weir::{Weir, command};
use crate::support::{directory, swap_link};

const ONE: &str = "unit: year, requests_per_unit: 1";

/// `variables` are `NAME=VALUE`, with white space between them. The listeners move to free loopback ports.
fn ratelimit(variables: &str) -> Command {
    let loopback = "HOST=127.0.0.1 GRPC_HOST=127.0.0.1 DEBUG_HOST=127.0.0.1 PORT=0 GRPC_PORT=0 DEBUG_PORT=0 USE_STATSD=false LOG_LEVEL=info";
    let mut command = command();
    command.arg0("/bin/ratelimit").envs(pairs(loopback)).envs(pairs(variables));
    command
}

fn pairs(variables: &str) -> impl Iterator<Item = (&str, &str)> {
    variables.split_whitespace().map(|it| it.split_once('=').unwrap())
}

/// Starts an [`isolated`](crate::support::weir::isolated) server, with the default listeners.
fn start_isolated(command: &mut Command, variables: &str) -> Weir {
    let command = command.envs(pairs("USE_STATSD=false LOG_LEVEL=info")).envs(pairs(variables));
    Weir::spawn(command).unwrap_or_else(|log| panic!("{log}"))
}

fn start(variables: &str) -> Weir {
    Weir::spawn(&mut ratelimit(variables)).unwrap_or_else(|log| panic!("{log}"))
}

/// A ConfigMap as the kubelet mounts it, and the variables that lead to it.
fn mounted(policy: &str) -> (TempDir, String) {
    let root = directory([("ratelimit/config/..2026_01/config.yaml", policy)]);
    let config = root.path().join("ratelimit/config");
    swap_link("..2026_01", &config.join("..data"));
    swap_link("..data/config.yaml", &config.join("config.yaml"));
    let variables = format!(
        "RUNTIME_ROOT={} RUNTIME_SUBDIRECTORY=ratelimit RUNTIME_IGNOREDOTFILES=true",
        root.path().display()
    );
    (root, variables)
}
