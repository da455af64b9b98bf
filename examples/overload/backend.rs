//! An HTTP server with a pool of workers and an unbounded queue. It knows nothing of Weir.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until};

use crate::{message, rows::Scenario};

pub const WORKERS: usize = 10;
pub const LONG_POLL: f64 = 4.0;

/// What a request asks for.
#[derive(Clone, Copy)]
pub enum Job {
    /// So many times the mean service time of a worker.
    Work(f64),
    LongPoll,
    Error,
}

impl Job {
    pub fn path(self) -> String {
        match self {
            Self::Work(size) => format!("/{size}"),
            Self::LongPoll => "/poll".into(),
            Self::Error => "/error".into(),
        }
    }

    fn of(path: &str) -> Self {
        match path.trim_start_matches('/') {
            "poll" => Self::LongPoll,
            size => size.parse().map_or(Self::Error, Self::Work),
        }
    }
}

/// Work is booked when it arrives, so it goes on after its client has left, and a late timer costs
/// no capacity.
pub struct Pool {
    scenario: Scenario,
    free_at: [f64; WORKERS],
}

impl Pool {
    pub fn new(scenario: Scenario) -> Self {
        Self { scenario, free_at: [0.0; WORKERS] }
    }

    /// When a worker can start on a request that arrives now.
    pub fn next_start(&self, now: f64) -> f64 {
        let free = self.free_at[0].max(now);
        free.max(self.scenario.at(free).stalled_until)
    }

    /// Takes a job, and returns when it is answered, unless it fails at once.
    pub fn book(&mut self, job: Job, now: f64) -> Option<f64> {
        match job {
            _ if self.scenario.at(now).is_down => None,
            Job::Error => None,
            Job::LongPoll => Some(now + LONG_POLL),
            Job::Work(size) => {
                let start = self.next_start(now);
                let conditions = self.scenario.at(start);
                let end = start + size * conditions.service;
                self.free_at[0] = end;
                self.free_at.sort_by(f64::total_cmp);
                Some(end + conditions.dependency)
            }
        }
    }
}

pub async fn serve(listener: TcpListener, scenario: Scenario, started: Instant) {
    let pool = Arc::new(Mutex::new(Pool::new(scenario)));
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(answer(stream, pool.clone(), started));
    }
}

async fn answer(mut stream: TcpStream, pool: Arc<Mutex<Pool>>, started: Instant) -> Result<()> {
    loop {
        let job = Job::of(&message::read(&mut stream).await?);
        let end = pool.lock().book(job, started.elapsed().as_secs_f64());
        if let Some(end) = end {
            sleep_until(started + Duration::from_secs_f64(end)).await;
        }
        let status = if end.is_some() { "200 OK" } else { "503 Service Unavailable" };
        let response = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n");
        stream.write_all(response.as_bytes()).await?;
    }
}
