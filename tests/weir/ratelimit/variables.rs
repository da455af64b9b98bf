use super::{mounted, ratelimit, start};
use crate::support::redis::{Deployment, Redis};
use crate::support::{assert_contains, policy, user_policy, weir::Weir};

const ONE: &str = "unit: year, requests_per_unit: 1";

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
        "REDIS_TYPE=ring REDIS_URL=127.0.0.1:1",
    ] {
        let log =
            Weir::spawn(&mut ratelimit(&format!("{files} {variables}"))).err().expect(variables);
        assert_contains(&log, &[variables.split('=').next().unwrap()]);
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
