use std::io::{Write, stdout};
use std::num::{NonZeroU64, NonZeroUsize};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;

use super::{
    flags::{CallArgs, ServerFlags},
    values,
};
use crate::tools::client::load::{Load, Tally};

#[derive(clap::Args)]
pub(super) struct Bench {
    #[command(flatten)]
    call: CallArgs,
    /// How many keys to run through; {key} in a descriptor's value stands for the key's number
    #[arg(long, value_name = "N", default_value = "100000")]
    keys: NonZeroU64,
    /// Connections to open
    #[arg(long, value_name = "N", default_value = "4")]
    connections: NonZeroUsize,
    /// Calls in flight on each connection
    #[arg(long, value_name = "N", default_value = "32")]
    in_flight: NonZeroUsize,
    /// Send this many calls a second, and time each from when it was due [default: as fast as they return]
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU64>,
    /// How long to send
    #[arg(long, default_value = "5s", value_parser = values::duration)]
    duration: Duration,
    /// Stop early after this many calls
    #[arg(long, value_name = "N")]
    calls: Option<u64>,
    /// Follow each grant of a lease with a call that releases it
    #[arg(long)]
    release: bool,
    /// The server's process, to report its CPU time (Linux)
    #[arg(long)]
    pid: Option<u32>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Serialize)]
struct Figures {
    calls_per_second: f64,
    admitted: u64,
    refused: u64,
    failed: u64,
    p50_us: u64,
    p99_us: u64,
    p999_us: u64,
    max_us: u64,
    server_cpu_us_per_call: Option<f64>,
}

impl Bench {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let load = Load {
            server: self.server.target(),
            request: self.call.request(),
            keys: self.keys.get(),
            connections: self.connections.get(),
            in_flight: self.in_flight.get(),
            rate: self.rate.map(NonZeroU64::get),
            duration: self.duration,
            max_calls: self.calls.unwrap_or(u64::MAX),
            release: self.release,
        };
        let cpu_time = || self.pid.map(cpu_time).transpose();
        let before = cpu_time()?;
        let tally = super::block_on(load.run())?;
        let cpu = cpu_time()?.zip(before).map(|(after, before)| after.saturating_sub(before));

        let figures = Figures::of(&tally, cpu);
        if let Some(rate) =
            self.rate.filter(|rate| figures.calls_per_second < 0.95 * rate.get() as f64)
        {
            eprintln!("warning: it could not keep up {rate} calls a second");
        }
        let text = if self.json { serde_json::to_string(&figures)? } else { figures.for_people() };
        writeln!(stdout(), "{text}")?;
        match tally.first_failure {
            Some(first) => Err(first.context(format!("{} calls failed; the first", tally.failed))),
            None => Ok(ExitCode::SUCCESS),
        }
    }
}

impl Figures {
    fn of(tally: &Tally, server_cpu: Option<Duration>) -> Self {
        let calls = tally.calls().max(1) as f64;
        Self {
            calls_per_second: (calls / tally.elapsed.as_secs_f64()).round(),
            admitted: tally.admitted,
            refused: tally.refused,
            failed: tally.failed,
            p50_us: tally.latency.value_at_quantile(0.5),
            p99_us: tally.latency.value_at_quantile(0.99),
            p999_us: tally.latency.value_at_quantile(0.999),
            max_us: tally.latency.max(),
            server_cpu_us_per_call: server_cpu
                .map(|cpu| (cpu.as_nanos() as f64 / calls).round() / 1e3),
        }
    }

    fn for_people(&self) -> String {
        let Self {
            calls_per_second,
            admitted,
            refused,
            failed,
            p50_us,
            p99_us,
            p999_us,
            max_us,
            ..
        } = self;
        let cpu =
            self.server_cpu_us_per_call.map(|cpu| format!("\nserver   {cpu:.2} µs of CPU a call"));
        format!(
            "calls    {calls_per_second} a second: {admitted} admitted, {refused} refused, {failed} failed\n\
             latency  p50 {p50_us} µs, p99 {p99_us} µs, p99.9 {p999_us} µs, max {max_us} µs{}",
            cpu.unwrap_or_default()
        )
    }
}

/// A process's user and system time, which Linux counts in hundredths of a second.
fn cpu_time(pid: u32) -> anyhow::Result<Duration> {
    let path = format!("/proc/{pid}/stat");
    let stat = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks = after_name.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(Duration::from_millis(10 * ticks))
}
