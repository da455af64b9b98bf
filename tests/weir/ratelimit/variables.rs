use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::{ONE, mounted, ratelimit, start};
use crate::support::redis::{Deployment, Redis};
use crate::support::{
    Process, assert_contains, directory, free_port, http, policy, user_policy, weir::Weir,
};

#[test]
fn a_value_that_cannot_be_honoured_stops_the_start_and_names_its_variable() {
    let (_root, files) = mounted(&user_policy(ONE));
    for variables in [
        "PORT=http",
        "GRPC_PORT=70000",
        "SHADOW_MODE=perhaps",
        "NEAR_LIMIT_RATIO=most",
        "LOG_LEVEL=loud",
        "STATS_FLUSH_INTERVAL=10",
        "GRPC_MAX_CONNECTION_AGE=soon",
        "CONFIG_TYPE=etcd",
        "BACKEND_TYPE=memcache",
        "GRPC_SERVER_USE_TLS=true",
        "REDIS_AWS_IAM_AUTH=true",
        "REDIS_PERSECOND=true",
        "STATSD_PROTOCOL=pigeon USE_STATSD=true",
        "PROMETHEUS_ADDR=nowhere USE_PROMETHEUS=true",
        "REDIS_TYPE=ring REDIS_URL=127.0.0.1:1",
    ] {
        let log =
            Weir::spawn(&mut ratelimit(&format!("{files} {variables}"))).err().expect(variables);
        assert_contains(&log, &[variables.split('=').next().unwrap()]);
    }
}

#[tokio::test]
async fn what_the_reference_tolerates_does_not_stop_the_start() {
    let (_root, files) = mounted(&user_policy(ONE));
    let absent = format!("REDIS_URL=127.0.0.1:{}", free_port());
    for variables in [
        "NEAR_LIMIT_RATIO=1.1",
        "NEAR_LIMIT_RATIO=-1 TRACING_SAMPLING_RATE=100",
        "GRPC_MAX_CONNECTION_AGE=2562047h47m16s GRPC_MAX_CONNECTION_AGE_GRACE=2562047h STATS_FLUSH_INTERVAL=2562047h",
        "PROMETHEUS_ADDR=9090 STATSD_PORT=-1 STATSD_PROTOCOL=none TRACING_EXPORTER_PROTOCOL=none",
        "LIMIT_LIMIT_HEADER=(none) LIMIT_REQUEST_RESET_HEADER=(none)",
        "DISABLE_STATS=true USE_DOG_STATSD=true USE_DOG_STATSD_MOGRIFIERS=UNDEFINED",
        &format!("{absent} REDIS_TLS_CLIENT_CERT=/absent"),
        &format!("{absent}, REDIS_TYPE=cluster REDIS_SOCKET_TYPE=cluster"),
        &format!("{absent} CACHE_KEY_PREFIX={}", "long".repeat(50)),
    ] {
        let weir = start(&format!("{files} {variables}"));
        assert!(weir.admits("user=ann").await && !weir.admits("user=ann").await, "{variables}");
    }
}

#[test]
fn a_log_format_other_than_json_is_text() {
    let (_root, files) = mounted(&user_policy(ONE));
    let mut command = ratelimit(&format!("{files} LOG_FORMAT=logfmt"));
    let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("INFO serving grpc=")));
}

#[tokio::test]
async fn a_grace_of_zero_lets_open_calls_finish() {
    let paced = "algorithm: leaky_bucket, limit: 1, window: 1s, queue: 5";
    let (_root, files) = mounted(&user_policy(paced));
    let weir =
        start(&format!("{files} GRPC_MAX_CONNECTION_AGE=400ms GRPC_MAX_CONNECTION_AGE_GRACE=0"));
    // The second call is held past its connection's age.
    assert!(weir.admits("user=ann").await && weir.admits("user=ann").await);
}

#[tokio::test]
async fn prometheus_gets_the_metrics_of_the_process() {
    let (_root, files) = mounted(&user_policy(ONE));
    let weir = start(&format!("{files} USE_PROMETHEUS=true PROMETHEUS_ADDR=127.0.0.1:0"));
    let metrics = http::get(weir.ratelimit_metrics.as_ref().unwrap(), "/metrics", &[]).await.body;
    let value = |name: &str| {
        let sample = metrics.lines().find_map(|it| it.strip_prefix(&format!("process_{name} ")));
        sample.expect(name).parse::<f64>().unwrap()
    };
    assert!((1e6..1e9).contains(&value("resident_memory_bytes")));
    assert!(value("virtual_memory_bytes") > value("resident_memory_bytes"));
    assert!((7.0..value("max_fds")).contains(&value("open_fds")));
    assert!((0.0..60.0).contains(&value("cpu_seconds_total")));
    let age = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - value("start_time_seconds");
    assert!((-2.0..120.0).contains(&age), "{age}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_prefix_may_hold_braces_even_on_a_cluster() {
    let ((_root, files), cluster) = (mounted(&user_policy(ONE)), Deployment::cluster(false));
    let redis = format!("REDIS_TYPE=cluster REDIS_URL=127.0.0.1:{}", cluster.servers[0].port);
    for (prefix, stored) in
        [("{rl}", "{rl}"), ("a{", "a{"), ("b}", "b}"), ("{}", "{_}"), ("plain_", "plain_")]
    {
        let [first, second] =
            [(); 2].map(|()| start(&format!("{files} {redis} CACHE_KEY_PREFIX={prefix}")));
        for user in 0..20 {
            let call = format!("user=a{user} user=b{user} user=c{user}");
            assert!(first.admits(&call).await && !second.admits(&call).await, "{prefix}");
        }
        let keys = cluster.servers.iter().flat_map(|it| it.counters());
        assert_eq!(keys.filter(|key| key.starts_with(&format!("{stored}weir:v1:{{"))).count(), 60);
    }
    // Each call went straight to the node that has its keys.
    assert!(cluster.servers.iter().all(|it| !it.says("INFO errorstats", "MOVED")));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_may_be_named_in_any_way_that_the_reference_knows() {
    let ((_root, files), sockets) = (mounted(&user_policy(ONE)), directory([]));
    let redis = Redis::start(&format!(
        "unixsocket {}/redis.sock\nuser ann on >secret ~* +@all\nuser default on nopass -@all +ping +keys ~*",
        sockets.path().display()
    ));
    let port = redis.port;
    let forms = [
        format!("REDIS_URL=redis://127.0.0.1:{port}?username=ann&password=secret&dial_timeout=1s"),
        format!("REDIS_URL=redis://ann@127.0.0.1:{port} REDIS_AUTH=secret"),
        format!("REDIS_URL=:{port} REDIS_AUTH=ann:secret"),
        "REDIS_SOCKET_TYPE=unix REDIS_URL=redis.sock REDIS_AUTH=ann:secret".into(),
    ];
    for (number, form) in forms.iter().enumerate() {
        let mut command = ratelimit(&format!("{files} REDIS_SOCKET_TYPE=tcp {form}"));
        let weir = Weir::spawn(command.current_dir(&sockets)).unwrap();
        assert!(weir.admits(&format!("user={number}")).await);
        assert_eq!(redis.counters().len(), number + 1, "{form}");
    }
}

#[tokio::test]
async fn without_redis_it_counts_in_memory_and_says_so() {
    let (_root, files) = mounted(&user_policy(ONE));
    let weir = start(&format!("{files} REDIS_POOL_SIZE=many LOCAL_CACHE_SIZE_IN_BYTES=1000"));
    assert!(weir.admits("user=ann").await && !weir.admits("user=ann").await);
    assert_contains(&weir.log(), &["each replica counts on its own"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn replicas_share_counts_through_sentinels_and_a_cluster() {
    let (_root, files) = mounted(&user_policy(ONE));
    let (sentinels, cluster) = (Deployment::sentinels(), Deployment::cluster(false));
    let hosts = |servers: &[Redis]| {
        servers.iter().map(|it| format!("127.0.0.1:{}", it.port)).collect::<Vec<_>>().join(",")
    };
    for redis in [
        format!("REDIS_TYPE=sentinel REDIS_URL=main,{}", hosts(&sentinels.servers[2..])),
        format!("REDIS_TYPE=CLUSTER REDIS_URL={}", hosts(&cluster.servers)),
    ] {
        let [first, second] =
            [(); 2].map(|()| start(&format!("{files} REDIS_SOCKET_TYPE=tcp {redis}")));
        assert!(first.admits("user=ann").await && !second.admits("user=ann").await, "{redis}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn limits_of_one_second_go_to_their_own_redis() {
    let rules = format!(
        "- {{key: user, rate_limit: {{{ONE}}}}}\n- {{key: burst, rate_limit: {{unit: second, requests_per_unit: 9}}}}"
    );
    let ((_root, files), main, fast) = (
        mounted(&policy(&rules)),
        Redis::start("user app on >secret ~* &* +@all"),
        Redis::start(""),
    );
    let weir = start(&format!(
        "{files} REDIS_SOCKET_TYPE=tcp REDIS_URL=127.0.0.1:{} REDIS_AUTH=app:secret CACHE_KEY_PREFIX=shop_
        REDIS_PERSECOND=true REDIS_PERSECOND_SOCKET_TYPE=tcp REDIS_PERSECOND_URL=127.0.0.1:{}",
        main.port, fast.port
    ));
    assert!(weir.admits("user=ann").await);
    assert!(main.says("KEYS *", "shop_weir:") && main.says("CLIENT LIST", "user=app"));
    assert!(!fast.says("INFO commandstats", "cmdstat_eval"));
    assert!(weir.admits("burst=all user=bob").await && !weir.admits("burst=all user=ann").await);
    assert!(fast.says("INFO commandstats", "cmdstat_eval") && !weir.log().contains("secret"));
}
