//! What is measured. Each table's ratios are to its first row.

use std::path::Path;

use anyhow::Result;

use crate::server::{Running, Server};

pub const ROOMY: &str = "limit: 1000000000, window: 1h";
/// A full bucket is forgotten, so a roomy rate would leave next to no keys to hold.
const SLOW_REFILL: &str = "limit: 600, window: 1h, burst: 10000000";
pub const USUAL: &str = "route=r0,user=u{key}";
const ALGORITHMS: [&str; 5] =
    ["fixed_window", "sliding_log", "sliding_counter", "sliding_window", "token_bucket"];
/// What stock tonic makes of Limitador's calls a second, for targets when only it is there.
const STOCK_TONIC: f64 = 1.6;

pub struct Table {
    pub name: &'static str,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    pub server: Server,
    /// See [`Running::measure`]. `{round}` is the run's number.
    pub load: String,
    /// What happens once during each run.
    pub meanwhile: Option<fn(&Running) -> Result<()>>,
    pub targets: Vec<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times the first row's calls a second.
    Rate(f64),
    /// A p99 of at most a third of the first row's.
    Latency,
    /// A p99.9 of at most 12 times its own median.
    Tail,
    /// At least 0.8 times the calls a second of the fastest row.
    NearFastest,
    /// Every call is admitted, and with its release takes at most this many times the first row's CPU.
    CpuWithRelease(f64),
}

pub fn tables(limitador: Option<&Path>) -> Vec<Table> {
    let table = |name, rows| Table { name, rows };
    let peer =
        |load: &str| limitador.map(|binary| row("Limitador", Server::limitador(binary, 1), load));
    let peers = |load: &str| {
        peer(load).into_iter().chain([row("stock tonic", Server::stock_tonic(), load)])
    };
    let times = |ratio| Target::Rate(if limitador.is_some() { ratio } else { ratio / STOCK_TONIC });
    let versus = |flags: &str, targets: &[Target]| {
        let load = format!("{USUAL} {flags}");
        peers(&load).chain([row("Weir", weir(ROOMY), &load).aim(targets)]).collect()
    };
    let over_limitador = |ratio| limitador.map(|_| Target::Rate(ratio));
    let by = |algorithm| {
        let limit = if algorithm == "token_bucket" { SLOW_REFILL } else { ROOMY };
        weir(&format!("algorithm: {algorithm}, {limit}"))
    };
    let on_redis = |keys| {
        let load = format!("{USUAL} --keys {keys}");
        let theirs = limitador
            .map(|binary| row("Limitador", Server::limitador(binary, 1).on_redis(), &load));
        let ours = ["fixed_window", "sliding_log", "token_bucket"]
            .map(|name| row(name, by(name).on_redis(), &load).aim(over_limitador(5.0).as_slice()));
        theirs.into_iter().chain(ours).collect()
    };
    let algorithms =
        ALGORITHMS.map(|name| row(name, by(name), USUAL).aim(&[times(4.0), Target::NearFastest]));
    let hundred = limitador.map(|binary| row("Limitador", Server::limitador(binary, 100), USUAL));
    let our_hundred = row("Weir", rules(100, |n| format!("key: route, value: r{n}")), USUAL)
        .aim(over_limitador(30.0).as_slice());
    let their_check = r#"--post {http} /check_and_report {"namespace":"bench","values":{"route":"r0","user":"u{key}"},"delta":1}"#;
    let our_json = r#"--post {http} /json {"domain":"bench","descriptors":[{"entries":[{"key":"route","value":"r0"},{"key":"user","value":"u{key}"}]}]}"#;
    let json = row("Weir", weir(ROOMY), our_json).aim(over_limitador(2.0).as_slice());
    let proxied =
        peers("--post {envoy} / {}").chain([row("Weir", weir(ROOMY), "--post {envoy} / {}")]);
    vec![
        table("algorithms", peers(USUAL).chain(algorithms).collect()),
        table("4 in flight", versus("--in-flight 4", &[times(3.0), Target::Latency])),
        table("1 in flight, 1 connection", versus("--in-flight 1 --connections 1", &[])),
        table("500 connections", versus("--in-flight 1 --connections 500", &[])),
        table("5,000 calls a second", versus("--rate 5000", &[])),
        table("100 rules", hundred.into_iter().chain([our_hundred]).collect()),
        table("10,000 rules", many_rules()),
        table("JSON over HTTP", peer(their_check).into_iter().chain([json]).collect()),
        table(
            "through Envoy",
            proxied.map(|row| Row { server: row.server.behind_envoy(), ..row }).collect(),
        ),
        table("variations", variations()),
        table("background", background()),
        table("control", control()),
        table("Redis, 100,000 keys", on_redis(100_000)),
        table("Redis, one key", on_redis(1)),
    ]
}

fn many_rules() -> Vec<Row> {
    let many = |name, selector, entry| {
        row(name, rules(10_000, selector), &format!("{entry},user=u{{key}}"))
            .aim(&[Target::Rate(0.8)])
    };
    vec![
        row("one rule", weir(ROOMY), USUAL),
        many(
            "exact",
            (|n| format!("key: route, value: r{n}")) as fn(usize) -> String,
            "route=r9999",
        ),
        many(
            "wildcard",
            |n| format!("key: route, value: '/api/*/r{n}/*'"),
            "route=/api/v1/r9999/items",
        ),
        many(
            "CIDR",
            |n| format!("key: route, cidr: 10.{}.{}.0/24", n / 256, n % 256),
            "route=10.39.15.7",
        ),
        many("wildcard key", |n| format!("key: 'x-*-r{n}'"), "x-team-r9999=a"),
    ]
}

fn variations() -> Vec<Row> {
    let descriptors = |count| {
        (0..count).map(|n| format!("{USUAL}-{n}")).collect::<Vec<_>>().join(" ") + " --keys 10000"
    };
    let ratelimit = || Server::as_ratelimit(policy(ROOMY));
    let tls = weir(ROOMY).with("--tls-cert {dir}/cert.pem --tls-key {dir}/key.pem");
    let page = |server: &Running| {
        ["/v1/status", "/v1/rules"]
            .iter()
            .try_for_each(|path| server.get("{admin}", path).map(drop))
    };
    vec![
        row("TCP, 100,000 keys", weir(ROOMY), USUAL),
        row(
            "Unix socket",
            weir(ROOMY).with("--grpc unix:{dir}/sock"),
            &format!("{USUAL} --grpc unix:{{dir}}/sock"),
        ),
        row("TLS", tls, &format!("{USUAL} --ca {{dir}}/cert.pem")),
        row("one key", weir(ROOMY), &format!("{USUAL} --keys 1")),
        row("refused calls", weir("algorithm: token_bucket, limit: 1, window: 1h"), USUAL),
        row("4 descriptors", weir(ROOMY), &descriptors(4)),
        row("32 descriptors", weir(ROOMY), &descriptors(32)),
        row("as `ratelimit`", ratelimit(), USUAL).aim(&[Target::Rate(0.95)]),
        row("the same, with debug logs", ratelimit().with("LOG_LEVEL=debug"), USUAL)
            .aim(&[Target::Rate(0.8)]),
        Row { meanwhile: Some(page), ..row("status page open", weir(ROOMY), USUAL) }
            .aim(&[Target::Rate(0.98)]),
    ]
}

fn background() -> Vec<Row> {
    let new_keys = "route=r0,user=u{round}-{key} --keys 10000000";
    let hang_up = |server: &Running| {
        let kill = format!("kill -HUP {}", server.process.id());
        Ok(std::process::Command::new("sh").args(["-c", &kill]).status().map(drop)?)
    };
    let rows = [
        row("none", weir(ROOMY), USUAL),
        row(
            "growing to 10 million keys",
            weir(ROOMY).with("--max-memory 4GiB"),
            &format!("{new_keys} --calls 2000000 --duration 60s"),
        ),
        row(
            "evicting, in 64 MiB",
            weir(ROOMY).with("--max-memory 64MiB"),
            &format!("{new_keys} --calls 2000000 --duration 60s"),
        ),
        row("sweeping", weir("limit: 100, window: 1s"), new_keys),
        row(
            "saving each second",
            weir(ROOMY).with("--state {dir}/state --state-interval 1s"),
            &format!("{USUAL} --keys 1000000"),
        ),
        Row {
            meanwhile: Some(hang_up),
            ..row(
                "reloading 10,000 rules",
                rules(10_000, |n| format!("key: route, value: r{n}")),
                USUAL,
            )
        },
    ];
    rows.map(|row| row.aim(&[Target::Tail])).into()
}

fn control() -> Vec<Row> {
    let controller = "controllers: [{name: c, signal: latency, target: 1s, max_rate: 10000000}]";
    let controlled =
        || Server::weir(format!("{controller}\n{}", policy(&format!("{ROOMY}, controller: c"))));
    // The load's own calls queue in the server, which the controller would take for overload.
    let admits_all = "controllers: [{name: c, min_rate: 1000000000}]";
    let in_flight =
        Server::weir(format!("{admits_all}\n{}", policy(&format!("{ROOMY}, controller: c"))));
    let near = [Target::Rate(0.67)];
    vec![
        row("ordinary call", weir(ROOMY), USUAL),
        row("under a controller", controlled(), USUAL).aim(&[Target::Rate(0.9)]),
        row("report", controlled(), "weir.report=c,latency=12.5ms,status=200,flags=0").aim(&near),
        row("lease that expires", weir("algorithm: concurrency, limit: 1000, lease: 1s"), USUAL)
            .aim(&near),
        row(
            "lease, then release",
            weir("algorithm: concurrency, limit: 1000"),
            &format!("{USUAL} --release"),
        )
        .aim(&near),
        row("a call under in_flight, then its release", in_flight, &format!("{USUAL} --release"))
            .aim(&[Target::CpuWithRelease(2.3)]),
    ]
}

pub fn policy(limit: &str) -> String {
    format!("domain: bench\ndescriptors:\n{}", rule("key: route, value: r0", limit))
}

fn rule(selector: &str, limit: &str) -> String {
    format!("- {{{selector}, descriptors: [{{key: user, rate_limit: {{{limit}}}}}]}}\n")
}

fn rules(count: usize, selector: fn(usize) -> String) -> Server {
    let rules: String = (0..count).map(|number| rule(&selector(number), ROOMY)).collect();
    Server::weir(format!("domain: bench\ndescriptors:\n{rules}"))
}

pub fn weir(limit: &str) -> Server {
    Server::weir(policy(limit))
}

fn row(name: &str, server: Server, load: &str) -> Row {
    Row { name: name.into(), server, load: load.into(), meanwhile: None, targets: Vec::new() }
}

impl Row {
    fn aim(self, targets: &[Target]) -> Self {
        Self { targets: targets.into(), ..self }
    }
}
