use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::task::JoinSet;
use tonic::transport::Channel;
use weir::proto::rate_limit_response::Code;
use weir::proto::rate_limit_service_client::RateLimitServiceClient;

use super::weir::request;

/// Steady calls, in the background.
pub struct Traffic {
    stop: Arc<AtomicBool>,
    callers: JoinSet<Tally>,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub admitted: usize,
    pub refused: usize,
    pub failures: Vec<tonic::Status>,
}

impl Traffic {
    /// Each caller goes on until it is stopped, or a call fails.
    pub fn start(channel: &Channel, descriptors: &str, callers: usize) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let caller = |_| {
            let (stop, request, mut client) =
                (stop.clone(), request(descriptors), RateLimitServiceClient::new(channel.clone()));
            async move {
                let mut tally = Tally::default();
                while tally.failures.is_empty()
                    && (!stop.load(Relaxed) || tally.admitted + tally.refused == 0)
                {
                    match client.should_rate_limit(request.clone()).await {
                        Ok(reply) if reply.get_ref().overall_code() == Code::Ok => {
                            tally.admitted += 1
                        }
                        Ok(_) => tally.refused += 1,
                        Err(status) => tally.failures.push(status),
                    }
                    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
                }
                tally
            }
        };
        Self { callers: (0..callers).map(caller).collect(), stop }
    }

    pub async fn stop(self) -> Tally {
        self.stop.store(true, Relaxed);
        self.callers.join_all().await.into_iter().fold(Tally::default(), |mut sum, tally| {
            sum.failures.extend(tally.failures);
            Tally {
                admitted: sum.admitted + tally.admitted,
                refused: sum.refused + tally.refused,
                ..sum
            }
        })
    }
}
