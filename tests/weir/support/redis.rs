//! Real Redis on free loopback ports: alone, with sentinels, or as a cluster.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::{Process, directory, free_port, signal};

pub struct Redis {
    pub port: u16,
    process: Option<Process>,
    sentinel: bool,
    files: TempDir,
}

/// Some servers, and the URL that leads to them.
pub struct Deployment {
    pub url: String,
    pub servers: Vec<Redis>,
}

impl Redis {
    /// `{port}` in `config` stands for the port.
    pub fn start(config: &str) -> Self {
        let port = free_port();
        let config = format!(
            "port {port}\nbind 127.0.0.1\nsave \"\"\n{}\n",
            config.replace("{port}", &port.to_string())
        );
        let mut redis = Self {
            port,
            process: None,
            sentinel: config.contains("sentinel"),
            files: directory([("conf", config.as_str())]),
        };
        redis.restart();
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it again, empty.
    pub fn restart(&mut self) {
        self.kill();
        let program = std::env::var("WEIR_TEST_REDIS_SERVER").unwrap_or("redis-server".into());
        let mut command = Command::new(program);
        command.arg(self.files.path().join("conf")).args(self.sentinel.then_some("--sentinel"));
        self.process = Some(Process(
            command
                .current_dir(&self.files)
                .stdout(Stdio::null())
                .spawn()
                .expect("redis-server is on PATH"),
        ));
        until("Redis listens", || std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn signal(&self, name: &str) {
        signal(self.process.as_ref().unwrap(), name);
    }

    pub fn try_run<T: FromRedisValue>(&self, words: &str) -> RedisResult<T> {
        redis::Cmd::new()
            .arg(words.split(' ').collect::<Vec<_>>())
            .query(&mut redis::Client::open(self.url())?.get_connection()?)
    }

    pub fn run<T: FromRedisValue>(&self, words: &str) -> T {
        self.try_run(words).unwrap_or_else(|error| panic!("{words}: {error}"))
    }

    pub fn counters(&self) -> Vec<String> {
        let keys = self.run::<Vec<String>>("KEYS *").into_iter();
        keys.filter(|key| !key.ends_with("}lease-secret")).collect()
    }

    pub fn says(&self, words: &str, part: &str) -> bool {
        self.try_run::<redis::Value>(words).is_ok_and(|reply| format!("{reply:?}").contains(part))
    }
}

impl Deployment {
    pub fn single() -> Self {
        let redis = Redis::start("");
        Self { url: redis.url(), servers: vec![redis] }
    }

    /// The master, its replica, and three sentinels.
    pub fn sentinels() -> Self {
        let master = Redis::start("repl-diskless-sync-delay 0");
        let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", master.port));
        until("the replica is in step", || {
            replica.says("INFO replication", "master_link_status:up")
        });
        let config = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 2000",
            master.port
        );
        let sentinels = [(); 3].map(|()| Redis::start(&config));
        until("the sentinels know each other", || {
            sentinels.iter().all(|it| it.says("INFO sentinel", "slaves=1,sentinels=3"))
        });
        let hosts = sentinels.each_ref().map(|it| format!("127.0.0.1:{}", it.port)).join(",");
        Self {
            url: format!("redis+sentinel://{hosts}/main"),
            servers: [master, replica].into_iter().chain(sentinels).collect(),
        }
    }

    /// Three masters, and if asked a replica of the first.
    pub fn cluster(with_replica: bool) -> Self {
        let node = |_| {
            Redis::start(&format!(
                "cluster-enabled yes\ncluster-node-timeout 1500\nrepl-diskless-sync-delay 0\ncluster-port {}",
                free_port()
            ))
        };
        let servers: Vec<_> = (0..3 + usize::from(with_replica)).map(node).collect();
        let bus: Vec<String> = servers[0].run("CONFIG GET cluster-port");
        for (index, server) in servers.iter().enumerate() {
            server.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            (index < 3).then(|| {
                server.run::<()>(&format!(
                    "CLUSTER ADDSLOTSRANGE {} {}",
                    index * 16_384 / 3,
                    (index + 1) * 16_384 / 3 - 1
                ))
            });
        }
        servers[1..].iter().for_each(|server| {
            server.run(&format!("CLUSTER MEET 127.0.0.1 {} {}", servers[0].port, bus[1]))
        });
        let known = format!("cluster_known_nodes:{}", servers.len());
        until("the cluster has formed", || {
            servers.iter().all(|it| {
                it.says("CLUSTER INFO", "cluster_state:ok") && it.says("CLUSTER INFO", &known)
            })
        });
        if let Some(replica) = servers.get(3) {
            let follow = format!("CLUSTER REPLICATE {}", servers[0].run::<String>("CLUSTER MYID"));
            until("it can follow", || replica.try_run::<()>(&follow).is_ok());
            until("all know the replica", || {
                replica.says("INFO replication", "master_link_status:up")
                    && servers.iter().all(|it| it.says("CLUSTER NODES", "slave"))
            });
        }
        Self { url: format!("redis+cluster://127.0.0.1:{}", servers[0].port), servers }
    }
}

/// Runs `work` with a URL and an unused prefix, if `WEIR_TEST_STORE` asks that tests which are
/// written for memory use `redis` or a `cluster` instead. The servers last as long as the test.
pub fn with_other_store<T>(work: impl FnOnce(&str, &str) -> T) -> Option<T> {
    thread_local!(static STORE: Option<Deployment> = match std::env::var("WEIR_TEST_STORE").as_deref() {
        Ok("redis") => Some(Deployment::single()),
        Ok("cluster") => Some(Deployment::cluster(false)),
        Ok(other) => panic!("WEIR_TEST_STORE cannot be {other}"),
        Err(_) => None,
    });
    STORE.with(|store| store.as_ref().map(|store| work(&store.url, &fastrand::u64(..).to_string())))
}

pub fn until(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(60), "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
