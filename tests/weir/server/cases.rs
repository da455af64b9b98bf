//! Runs the cases under `tests/cases/` over gRPC.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use weir::{Clock, SystemClock, proto::RateLimitRequest};

use crate::support::{directory, in_repo, weir::Weir};

#[derive(Deserialize)]
struct Case {
    name: String,
    files: BTreeMap<String, String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    load_error: Option<Vec<String>>,
    calls: Vec<Exchange>,
}

#[derive(Deserialize)]
struct Exchange {
    request: Value,
    times: Option<usize>,
    expect: Option<Value>,
    #[serde(default)]
    error: bool,
}

#[tokio::test]
async fn answers_as_envoyproxy_ratelimit_does() {
    let mut count = 0;
    for file in std::fs::read_dir(in_repo("tests/cases/conformance")).unwrap() {
        count += run_file(&file.unwrap().path()).await;
    }
    assert_eq!(count, 72);
}

#[tokio::test]
async fn answers_its_corners_as_documented() {
    assert_eq!(run_file(&in_repo("tests/cases/differences.yaml")).await, 26);
}

async fn run_file(path: &Path) -> usize {
    let cases: Vec<Case> = serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let hour = || SystemClock::default().now() / 3_600_000_000;
    for case in &cases {
        let started = hour();
        let mut outcome = run(case).await;
        // The server follows the wall clock, so a new hour may have renewed a window.
        if hour() != started {
            outcome = run(case).await;
        }
        assert_eq!(outcome, Ok(()), "{}", case.name);
    }
    cases.len()
}

async fn run(case: &Case) -> Result<(), String> {
    let files = directory(case.files.iter().map(|(name, text)| (name.as_str(), text.as_str())));
    let variables: Vec<_> =
        case.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let weir = match (Weir::start(files.path(), &variables), &case.load_error) {
        (Ok(weir), None) => weir,
        (Err(log), Some(words)) if words.iter().all(|word| log.contains(word)) => return Ok(()),
        (Ok(_), Some(_)) => return Err("the policy loaded".into()),
        (Err(log), _) => return Err(log),
    };
    let mut client = weir.client().await;
    for exchange in &case.calls {
        let request = RateLimitRequest::deserialize(&exchange.request).unwrap();
        for _ in 1..exchange.times.unwrap_or(1) {
            client.should_rate_limit(request.clone()).await.unwrap();
        }
        let reply = client
            .should_rate_limit(request)
            .await
            .map(|it| serde_json::to_value(it.get_ref()).unwrap());
        match (&reply, &exchange.expect) {
            (Ok(reply), Some(expected)) if contains(reply, expected) => {}
            (Err(status), None)
                if exchange.error && status.code() == tonic::Code::InvalidArgument => {}
            _ => return Err(format!("{} got {reply:?}", exchange.request)),
        }
    }
    Ok(())
}

/// Maps are subsets, lists agree in length and order, and what proto3 JSON leaves out is 0 or null.
fn contains(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::Object(fields)) => {
            actual.is_object() && fields.iter().all(|(key, it)| contains(&actual[key], it))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(a, b)| contains(a, b))
        }
        (Value::Null, Value::Number(number)) => number.as_u64() == Some(0),
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => actual == expected,
    }
}
