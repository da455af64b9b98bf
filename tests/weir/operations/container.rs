//! The container's memory limit. The server sees made-up control groups, in its own mount namespace.

use serde_json::Value;

use super::per_day;
use crate::support::directory;
use crate::support::weir::{Weir, isolated};

/// The line that the start logs about memory.
fn start(name: &str, limit: &str, variables: &[(&str, &str)]) -> Value {
    let files = directory([
        ("config/policy.yaml", per_day(1).as_str()),
        ("proc/self/cgroup", "0::/pod/weir"),
        ("proc/self/mountinfo", "30 20 0:26 / /proc/groups rw - cgroup2 cgroup2 rw"),
        ("proc/groups/pod/memory.max", limit),
        ("proc/groups/pod/weir/memory.max", "max"),
    ]);
    let mut command = isolated(name, "mount --bind proc /proc");
    command.current_dir(&files).args(["serve", "config"]).envs(variables.iter().copied());
    command.envs([("RUNTIME_ROOT", "."), ("LOG_LEVEL", "info"), ("USE_STATSD", "false")]);
    let weir = Weir::spawn(&mut command).unwrap();
    let log = weir.log();
    serde_json::from_str(log.lines().find(|it| it.contains("max_memory")).expect(&log)).unwrap()
}

fn mebibytes(count: u64) -> String {
    (count << 20).to_string()
}

#[test]
#[ignore = "needs unshare and ip"]
fn the_default_bound_fits_the_limit() {
    let redis = [("WEIR_STORE", "redis://127.0.0.1:1")];
    for (name, limit, variables, bound) in [
        ("weir", mebibytes(128), &[][..], "54.0 MiB"),
        ("ratelimit", mebibytes(128), &redis, "54.0 MiB"),
        ("weir", mebibytes(256), &[], "128.0 MiB"),
        ("weir", mebibytes(32), &[], "6.0 MiB"),
        ("weir", mebibytes(512), &[], "256.0 MiB"),
        ("weir", mebibytes(4_096), &[], "256.0 MiB"),
        ("weir", "max".into(), &[], "256.0 MiB"),
    ] {
        let line = start(name, &limit, variables);
        assert_eq!([&line["level"], &line["max_memory"]], ["INFO", bound], "{limit}");
    }
}

#[test]
#[ignore = "needs unshare and ip"]
fn a_bound_that_does_not_fit_is_kept_with_a_warning() {
    for (limit, level) in [(512, "WARN"), (2_048, "INFO")] {
        let line = start("weir", &mebibytes(limit), &[("WEIR_MAX_MEMORY", "600MiB")]);
        assert_eq!([&line["level"], &line["max_memory"]], [level, "600.0 MiB"]);
    }
}
