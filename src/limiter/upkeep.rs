//! What a limiter does between calls.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Limiter;
use crate::store::{SHARDS, Store};

/// How long an idle counter can stay in memory.
const SWEEP_PERIOD: Duration = Duration::from_secs(8);
const SWEEP_STEPS: usize = 8;

impl<S: Store> Limiter<S> {
    /// Sweeps, runs the controllers and keeps in step with other replicas, for as long as it is polled.
    pub async fn keep_up(&self) {
        let control = async {
            loop {
                sleep(self.core.tick()).await;
            }
        };
        tokio::join!(biased; self.keep_sweeping(), control, self.store.maintain(), self.keep_in_step());
    }

    async fn keep_sweeping(&self) {
        for step in (0..SWEEP_STEPS).cycle() {
            sleep(SWEEP_PERIOD / SWEEP_STEPS as u32).await;
            for shard in (step..SHARDS).step_by(SWEEP_STEPS) {
                let started = Instant::now();
                self.sweep(shard);
                // Where cores are few, a run of large shards would keep calls waiting.
                if started.elapsed() > Duration::from_micros(20) {
                    sleep(Duration::from_millis(1)).await;
                }
            }
        }
    }
}
