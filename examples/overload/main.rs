//! Overloads a real backend through real Envoy, with and without Weir's controller, and plots both.
//!
//! `cargo run --release --example overload -- --plot overload.svg` needs `envoy` on PATH.

mod backend;

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use clap::Parser;
use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::time::{Instant, sleep, sleep_until};
use tokio::{net::TcpStream, process::Command, task::JoinSet};
use weir::chart::{Chart, GREY, RED, TEAL};

use self::backend::Backend;

/// Requests a second that the backend can serve, until it loses half its workers.
const CAPACITY: u32 = 200;
/// An answer that takes longer is of no use.
const DEADLINE: Duration = Duration::from_secs(1);
/// The time that the controller gets to settle after each change.
const SETTLING_SECONDS: usize = 15;

#[derive(Parser)]
struct Options {
    /// Seconds before the capacity halves, and again after
    #[arg(long, default_value_t = 45)]
    seconds: usize,
    /// Write an SVG plot here
    #[arg(long)]
    plot: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    // The example is its own copy of the `weir` command.
    if std::env::args().nth(1).is_some_and(|command| command == "serve") {
        return Ok(weir::cli::main());
    }
    compare(Options::parse()).map(|()| ExitCode::SUCCESS)
}

#[tokio::main(flavor = "current_thread")]
async fn compare(Options { seconds, plot }: Options) -> Result<()> {
    let policy = include_str!("policy.yaml");
    let capacity: Vec<_> =
        [CAPACITY, CAPACITY / 2].iter().flat_map(|it| vec![f64::from(*it); seconds]).collect();
    let controlled = run(policy, seconds).await?;
    let uncontrolled = run(&policy.replace(", controller: app", ""), seconds).await?;

    for (name, goodput) in [("with the controller", &controlled), ("without it", &uncontrolled)] {
        let percent = |start: usize| {
            let settled = start + SETTLING_SECONDS.min(seconds - 1)..start + seconds;
            100.0 * goodput[settled.clone()].iter().sum::<f64>()
                / capacity[settled].iter().sum::<f64>()
        };
        let recovered = (seconds..2 * seconds - 2)
            .find(|&at| (at..at + 3).all(|it| goodput[it] >= 0.8 * capacity[it]));
        let recovered = recovered.map_or("never".into(), |at| format!("after {} s", at - seconds));
        println!(
            "{name}: goodput {:.0}% of capacity, then {:.0}% of the halved; back at 80% {recovered}",
            percent(0),
            percent(seconds)
        );
    }
    if let Some(path) = plot {
        let series = vec![
            ("capacity", GREY, capacity),
            ("no controller", RED, uncontrolled),
            ("controller", TEAL, controlled),
        ];
        std::fs::write(
            path,
            Chart { title: "Answers within 1 s, each second", step: 1.0, series }.to_string(),
        )?;
    }
    Ok(())
}

/// The timely answers of each second, under three times the backend's full capacity.
async fn run(policy: &str, seconds: usize) -> Result<Vec<f64>> {
    let backend = Backend::start(CAPACITY).await?;
    let free_port = || TcpListener::bind("127.0.0.1:0")?.local_addr().map(|address| address.port());
    let (weir_port, envoy_port) = (free_port()?, free_port()?);
    let policy_file = tempfile::NamedTempFile::new()?;
    std::fs::write(&policy_file, policy)?;
    let mut config = include_str!("envoy.yaml").to_owned();
    for (usual, port) in [(10000, envoy_port), (8081, weir_port), (10001, backend.port)] {
        config =
            config.replace(&format!("port_value: {usual}}}"), &format!("port_value: {port} }}"));
    }
    let _weir = Command::new(std::env::current_exe()?)
        .arg("serve")
        .arg(policy_file.path())
        .args([
            "--grpc",
            &format!("127.0.0.1:{weir_port}"),
            "--http",
            "127.0.0.1:0",
            "--admin",
            "127.0.0.1:0",
            "--log-level",
            "error",
        ])
        .kill_on_drop(true)
        .spawn()?;
    let mut envoy = Command::new("envoy")
        .args([
            "--disable-hot-restart",
            "--concurrency",
            "1",
            "--log-level",
            "critical",
            "--config-yaml",
            &config,
        ])
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start envoy")?;
    while TcpStream::connect(("127.0.0.1", envoy_port)).await.is_err() {
        anyhow::ensure!(envoy.try_wait()?.is_none(), "envoy has stopped");
        sleep(Duration::from_millis(100)).await;
    }

    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    let address: http::Uri = format!("http://127.0.0.1:{envoy_port}/").parse()?;
    let (started, phase) = (Instant::now(), Duration::from_secs(seconds as u64));
    let (mut due, mut requests, mut random) =
        (started, JoinSet::new(), fastrand::Rng::with_seed(1));
    while due < started + 2 * phase {
        sleep_until(due).await;
        backend.set_capacity(if due < started + phase { CAPACITY } else { CAPACITY / 2 });
        let response = client.get(address.clone());
        requests.spawn(async move {
            let response = response.await.ok()?;
            let served = response.status() == 200 && response.collect().await.is_ok();
            (served && due.elapsed() <= DEADLINE).then(|| started.elapsed().as_secs() as usize)
        });
        // Poisson arrivals, which do not wait for answers.
        due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / f64::from(3 * CAPACITY));
    }
    let mut goodput = vec![0.0; 2 * seconds];
    for second in
        requests.join_all().await.into_iter().flatten().filter(|second| *second < 2 * seconds)
    {
        goodput[second] += 1.0;
    }
    Ok(goodput)
}
