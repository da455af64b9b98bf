//! The `process_*` metrics that Prometheus's client libraries give every program.

use std::fs;

use super::exposition::Exposition;

/// The unit of times in `/proc`, whatever the kernel's own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

/// Adds those that `/proc` can tell.
pub(super) fn describe(out: &mut Exposition) {
    let [stat, status, limits, system] = ["self/stat", "self/status", "self/limits", "stat"]
        .map(|name| fs::read_to_string(format!("/proc/{name}")).unwrap_or_default());
    // By its number in proc(5). The second field is the program's name, which may hold spaces.
    let seconds = |field: usize| {
        let ticks = stat.rsplit_once(") ")?.1.split(' ').nth(field - 3)?;
        Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)
    };
    let sum = |first: Option<f64>, second: Option<f64>| Some(first? + second?);
    let bytes = |name| Some(number_after(name, &status)? * 1_024.0);
    if let Some(time) = sum(seconds(14), seconds(15)) {
        out.counter("process_cpu_seconds_total", "CPU time used.").sample(&[], time);
    }
    let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
    for (name, help, value) in [
        ("process_resident_memory_bytes", "Memory in RAM.", bytes("VmRSS:")),
        ("process_virtual_memory_bytes", "Address space reserved.", bytes("VmSize:")),
        ("process_open_fds", "Open file descriptors.", open_files),
        ("process_max_fds", "The most file descriptors.", number_after("Max open files", &limits)),
        (
            "process_start_time_seconds",
            "When the process started, as a Unix time.",
            sum(number_after("btime", &system), seconds(22)),
        ),
    ] {
        value.inspect(|value| _ = out.gauge(name, help).sample(&[], value));
    }
}

fn number_after(name: &str, text: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
