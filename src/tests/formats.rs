//! What users have stored in earlier versions still opens.

use std::time::Duration;

use crate::{BadState, ManualClock, Policy, Settings};
use proptest::prelude::*;

use super::support::rig::{Rig, START};
use super::support::{in_repo, policy, redis::Deployment, seeded};

const RULES: &str = "- {key: window, rate_limit: {limit: 10, unit: day}}
- {key: log, rate_limit: {algorithm: sliding_log, limit: 10, unit: hour}}
- {key: bucket, rate_limit: {algorithm: token_bucket, limit: 10, unit: hour}}
- {key: bytes, rate_limit: {algorithm: token_bucket, limit: 1000000000000, unit: year}}
- {key: lease, rate_limit: {algorithm: concurrency, limit: 10, lease: 1h}}";

/// Saved at `START` plus five minutes: 5 hits on each key `a`, one a minute, and an override of 50
/// for `window=a`. Never write it anew: it stands for the files that users have.
const VERSION_1: &str = "tests/fixtures/state-v1.bin";

fn restored(saved: &[u8], now: Duration) -> Result<Rig, BadState> {
    let clock = ManualClock::at(now);
    Rig::on_clock(Policy::parse(&policy(RULES)).unwrap(), Settings::default(), clock).restore(saved)
}

#[test]
fn a_file_of_version_1_opens_whole() {
    let saved = std::fs::read(in_repo(VERSION_1)).unwrap();
    let left = |rig: &Rig| {
        ["window=a", "log=a", "bucket=a", "bytes=a", "lease=a"].map(|key| rig.remaining(key))
    };
    let rig = restored(&saved, START + Duration::from_secs(300)).unwrap();
    let at_once = left(&rig);
    assert_eq!(at_once, [45, 5, 5, 500_009_512_937, 5]);
    assert!(
        rig.release(&std::fs::read_to_string(in_repo("tests/fixtures/state-v1.lease")).unwrap())
    );
    // The time away counts, but a clock that was set back locks nobody out.
    assert_eq!(
        left(&restored(&saved, START + Duration::from_secs(3_660)).unwrap())[..3],
        [45, 7, 10]
    );
    let set_back = restored(&saved, START - Duration::from_secs(86_400)).unwrap();
    assert_eq!(left(&set_back), at_once);
    set_back.advance(3_600.0);
    assert_eq!(set_back.remaining("log=a"), 10);
}

#[test]
fn any_damage_is_noticed_and_no_content_causes_a_panic() {
    let saved = std::fs::read(in_repo(VERSION_1)).unwrap();
    (0..saved.len()).for_each(|length| assert!(restored(&saved[..length], START).is_err()));
    proptest!(ProptestConfig { cases: 1_500, ..seeded() }, |(edits in prop::collection::vec((0..saved.len(), any::<u8>(), 1..10usize), 1..4))| {
        let mut damaged = saved.clone();
        edits.into_iter().for_each(|(at, byte, run)| damaged[at..].iter_mut().take(run).for_each(|it| *it = byte));
        prop_assert_eq!(restored(&damaged, START).is_ok(), damaged == saved);
        // With a checksum that fits, the damage reaches the decoder and the counters.
        let (body, checksum) = damaged.split_last_chunk_mut::<4>().unwrap();
        *checksum = crc32fast::hash(body).to_le_bytes();
        if let Ok(rig) = restored(&damaged, START) {
            ["window=a log=a bucket=a bytes=a lease=a", "log=a#-3 bytes=a#-9 log=a#11"].into_iter().for_each(|call| drop(rig.ask(call)));
        }
    });
}

#[test]
#[ignore = "needs redis-server"]
fn keys_of_version_1_still_count() {
    let redis = Deployment::single();
    let saved = std::fs::read_to_string(in_repo("tests/fixtures/redis-v1.json")).unwrap();
    let mut connection = redis::Client::open(redis.url.as_str()).unwrap().get_connection().unwrap();
    for command in serde_json::from_str::<Vec<Vec<String>>>(&saved).unwrap() {
        // Each character stands for one byte.
        let words: Vec<Vec<u8>> =
            command.iter().map(|word| word.chars().map(|it| it as u8).collect()).collect();
        words
            .iter()
            .fold(&mut redis::Cmd::new(), |command, word| command.arg(word))
            .exec(&mut connection)
            .unwrap();
    }
    let rig = Rig::on_redis_under(&policy(RULES), &redis.url, "weir:");
    rig.advance(300.0);
    assert_eq!(
        ["window=a", "log=a", "bucket=a", "bytes=a", "lease=a"].map(|key| rig.remaining(key)),
        [45, 5, 5, 500_009_512_937, 5]
    );
}
