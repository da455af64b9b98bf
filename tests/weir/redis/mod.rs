//! Replicas on real Redis. `scripts/test` also runs the engine's tests and the cases on it.

mod access;
mod outages;
mod replicas;

use futures_util::future::join_all;
use weir::proto::rate_limit_response::Code;

use crate::support::weir::{Weir, request};

fn replica(url: &str, policy: &str) -> Weir {
    Weir::serve_with(policy, &[("WEIR_STORE", url), ("WEIR_THREADS", "1")])
}

/// How many of so many concurrent calls are admitted.
async fn admitted(weir: &Weir, descriptors: &str, calls: usize, at_once: usize) -> usize {
    let client = weir.client().await;
    let caller = async |_| {
        let (mut client, mut admitted) = (client.clone(), 0);
        for _ in 0..calls / at_once {
            admitted += usize::from(
                client
                    .should_rate_limit(request(descriptors))
                    .await
                    .unwrap()
                    .get_ref()
                    .overall_code()
                    == Code::Ok,
            );
        }
        admitted
    };
    join_all((0..at_once).map(caller)).await.into_iter().sum()
}

async fn fallbacks(weir: &Weir) -> u64 {
    weir.status().await["store"]["redis"]["fallbacks"].as_u64().unwrap()
}
