//! What is measured. Each table's ratios are to its first row.

use crate::Options;
use crate::server::Server;

const ALGORITHMS: [&str; 5] =
    ["fixed_window", "sliding_log", "sliding_counter", "sliding_window", "token_bucket"];
const ROOMY: &str = "limit: 1000000000, window: 1h";
const USUAL: &str = "route=r0,user=u{key}";

pub struct Table {
    pub name: &'static str,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    pub server: Server,
    /// The arguments of `weir bench` after the domain.
    pub load: String,
    pub target: Option<f64>,
}

pub fn tables(options: &Options) -> Vec<Table> {
    let against_peers = if options.limitador.is_some() { 3.0 } else { 1.9 };
    let algorithms = ALGORITHMS.map(|name| {
        row(name, weir(&format!("algorithm: {name}, {ROOMY}")), USUAL).target(against_peers)
    });
    let controlled = || {
        let controller =
            "controllers: [{name: c, signal: latency, target: 1s, max_rate: 10000000}]";
        Server::weir(format!("{controller}\n{}", policy(&format!("{ROOMY}, controller: c"))))
    };
    let on_redis = |name, keys: &str| {
        let load = format!("{USUAL} --keys {keys}");
        let limitador = options
            .limitador
            .iter()
            .map(|binary| row("Limitador", Server::limitador(binary).on_redis(), &load));
        let ours = ["fixed_window", "sliding_log", "token_bucket"].map(|name| {
            let row = row(name, weir(&format!("algorithm: {name}, {ROOMY}")).on_redis(), &load);
            Row { target: options.limitador.as_ref().map(|_| 5.0), ..row }
        });
        Table { name, rows: limitador.chain(ours).collect() }
    };
    vec![
        on_redis("redis, 100,000 keys", "100000"),
        on_redis("redis, one hot key", "1"),
        Table {
            name: "algorithms",
            rows: peers(options, USUAL).into_iter().chain(algorithms).collect(),
        },
        Table {
            name: "control",
            rows: vec![
                row("ordinary call", weir(ROOMY), USUAL),
                row("under a controller", controlled(), USUAL).target(0.9),
                row("report", controlled(), "weir.report=c,latency=12.5ms,status=200,flags=0")
                    .target(0.67),
                row(
                    "lease that expires",
                    weir("algorithm: concurrency, limit: 1000, lease: 1s"),
                    USUAL,
                )
                .target(0.67),
                row(
                    "lease, then release",
                    weir("algorithm: concurrency, limit: 1000"),
                    &format!("{USUAL} --release"),
                )
                .target(0.67),
            ],
        },
    ]
}

fn peers(options: &Options, load: &str) -> Vec<Row> {
    let limitador =
        options.limitador.iter().map(|binary| row("Limitador", Server::limitador(binary), load));
    limitador.chain([row("stock tonic", Server::stock_tonic(), load)]).collect()
}

fn policy(limit: &str) -> String {
    format!(
        "domain: bench\ndescriptors:\n- {{key: route, value: r0, descriptors: [{{key: user, rate_limit: {{{limit}}}}}]}}\n"
    )
}

fn weir(limit: &str) -> Server {
    Server::weir(policy(limit))
}

fn row(name: &str, server: Server, load: &str) -> Row {
    Row { name: name.into(), server, load: load.into(), target: None }
}

impl Row {
    fn target(self, ratio: f64) -> Self {
        Self { target: Some(ratio), ..self }
    }
}
