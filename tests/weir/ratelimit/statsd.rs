use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, UdpSocket};

use super::{mounted, start};
use crate::support::policy;

const RULE: &str =
    "- {key: ip, detailed_metric: true, rate_limit: {unit: year, requests_per_unit: 0}}";
const PATIENCE: Duration = Duration::from_secs(30);

#[tokio::test]
async fn statsd_gets_the_references_names() {
    let ((_root, files), agent) =
        (mounted(&policy(RULE)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let port = agent.local_addr().unwrap().port();
    let weir = start(&format!(
        "{files} USE_STATSD=true STATSD_HOST=127.0.0.1 STATSD_PORT={port} STATS_FLUSH_INTERVAL=50ms EXTRA_TAGS=env:test"
    ));
    assert!(!weir.admits("ip=10.0.0.1").await);
    let expected = "ratelimit.service.rate_limit.test.ip_10_0_0_1.over_limit.__env=test:1|c";
    let arrival = async {
        let mut lines = BufReader::new(agent.accept().await.unwrap().0).lines();
        while lines.next_line().await.unwrap().unwrap() != expected {}
    };
    tokio::time::timeout(PATIENCE, arrival).await.expect(expected);
}

#[tokio::test]
async fn dogstatsd_gets_tags_that_a_caller_cannot_add_to() {
    let ((_root, files), agent) =
        (mounted(&policy(RULE)), UdpSocket::bind("127.0.0.1:0").await.unwrap());
    let port = agent.local_addr().unwrap().port();
    let weir = start(&format!(
        r"{files} USE_DOG_STATSD=true STATSD_HOST=127.0.0.1 STATSD_PORT={port} STATS_FLUSH_INTERVAL=50ms USE_DOG_STATSD_MOGRIFIERS=HITS
        DOG_STATSD_MOGRIFIER_HITS_PATTERN=^ratelimit\.service\.rate_limit\.(\w+)\.(.*)\.(over_limit)$
        DOG_STATSD_MOGRIFIER_HITS_NAME=ratelimit.$3_hits DOG_STATSD_MOGRIFIER_HITS_TAGS=domain:$1,rule:$2 DD_ENV=prod"
    ));
    assert!(!weir.admits("ip=a|b:c\nd").await);
    let expected = "ratelimit.over_limit_hits:1|c|#env:prod,domain:test,rule:ip_a_b_c\\x0ad\n";
    expect_datagram(&agent, expected).await;
}

#[tokio::test]
async fn statsd_may_be_reached_by_udp() {
    let ((_root, files), agent) =
        (mounted(&policy(RULE)), UdpSocket::bind("127.0.0.1:0").await.unwrap());
    let port = agent.local_addr().unwrap().port();
    let weir = start(&format!(
        "{files} USE_STATSD=true STATSD_PROTOCOL=udp STATSD_PORT={port} STATS_FLUSH_INTERVAL=50ms EXTRA_TAGS=env:test"
    ));
    assert!(!weir.admits("ip=a").await);
    expect_datagram(&agent, "rate_limit.test.ip_a.over_limit.__env=test:1|c\n").await;
}

async fn expect_datagram(agent: &UdpSocket, expected: &str) {
    let mut buffer = [0; 2_000];
    let arrival = async {
        while let Ok(length) = agent.recv(&mut buffer).await {
            if String::from_utf8_lossy(&buffer[..length]).contains(expected) {
                break;
            }
        }
    };
    tokio::time::timeout(PATIENCE, arrival).await.expect(expected);
}
