//! Load over HTTP/1.1, for `/json` and for Envoy.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, task::JoinSet};

const CONNECTIONS: u64 = 64;
const KEYS: u64 = 100_000;

/// Posts `body` with each key in place of `{key}` and in the header `x-user`. Prints what `weir bench` would.
pub fn run(port: u16, path: &str, body: &str, duration: Duration) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let started = Instant::now();
    let all = runtime.block_on(async {
        let caller = |number| caller(number, port, path.into(), body.into(), started + duration);
        (0..CONNECTIONS).map(caller).collect::<JoinSet<_>>().join_all().await
    });
    let elapsed = started.elapsed().as_secs_f64();
    let mut latencies = all.into_iter().collect::<Result<Vec<_>>>()?.concat();
    latencies.sort();
    let calls = latencies.len();
    let at = |thousandths: usize| latencies[calls * thousandths / 1_000].as_micros();
    let figures = serde_json::json!({
        "calls_per_second": calls as f64 / elapsed, "admitted": calls, "refused": 0,
        "p50_us": at(500), "p99_us": at(990), "p999_us": at(999),
    });
    println!("{figures}");
    Ok(())
}

async fn caller(
    number: u64,
    port: u16,
    path: String,
    body: String,
    end: Instant,
) -> Result<Vec<Duration>> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (mut latencies, mut sent) = (Vec::new(), Instant::now());
    while sent < end {
        let key = ((latencies.len() as u64 * CONNECTIONS + number) * 7_919 % KEYS).to_string();
        let request = http::Request::post(&path)
            .header("host", "localhost")
            .header("content-type", "application/json");
        let request = request
            .header("x-user", &key)
            .body(Full::new(Bytes::from(body.replace("{key}", &key))))?;
        sender.ready().await?;
        let response = sender.send_request(request).await?;
        ensure!(response.status() == 200, "{path} answered {}", response.status());
        response.into_body().collect().await?;
        latencies.push(std::mem::replace(&mut sent, Instant::now()).elapsed());
    }
    Ok(latencies)
}
