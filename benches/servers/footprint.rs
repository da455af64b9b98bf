//! What a server takes when idle, and for a million keys.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::matrix::{USUAL, weir};
use crate::server::{Running, Server, served};

const IDLE: Duration = Duration::from_secs(3);

/// Prints a table, and returns how many of its rows miss a target.
pub fn run(limitador: Option<&Path>) -> Result<usize> {
    println!(
        "\n| footprint | idle, MiB | idle, % of a core | bytes a key | targets |\n|---|--:|--:|--:|---|"
    );
    let theirs = limitador.map(|binary| ("Limitador", Server::limitador(binary, 1)));
    // One hit keeps each key for longer than the run.
    let ours = ["fixed_window", "sliding_counter", "token_bucket"]
        .map(|name| (name, weir(&format!("algorithm: {name}, limit: 10, window: 1d"))));
    let mut misses = 0;
    for (name, server) in theirs.into_iter().chain(ours) {
        let server = Running::start(&server, &served())?;
        let started = server.process.cpu_us()?;
        std::thread::sleep(IDLE);
        let busy = 100.0 * (server.process.cpu_us()? - started) / IDLE.as_micros() as f64;
        let idle = server.process.resident_mib()?;
        server.measure(&format!("{USUAL} --keys 1000000 --calls 1000000"), 600)?;
        std::thread::sleep(IDLE);
        let bytes = (server.process.resident_mib()? - idle) * 1.048_576;
        let met = (name != "Limitador").then_some(idle < 15.0 && bytes <= 100.0);
        let verdict =
            met.map_or(
                "",
                |met| if met { "15 MiB, 100 bytes" } else { "15 MiB, 100 bytes: **missed**" },
            );
        println!("| {name} | {idle:.1} | {busy:.2} | {bytes:.0} | {verdict} |");
        misses += usize::from(met == Some(false));
    }
    Ok(misses)
}
