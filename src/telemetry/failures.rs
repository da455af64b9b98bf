//! Calls that got no decision, and connections that ended badly. Envoy admits the request of a call
//! that fails, so each is counted and logged.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::log_failed_connection;

/// How often each reason is logged.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) enum Reason {
    Invalid,
    Unsupported,
    NoPolicy,
    TooLarge,
    NoMemory,
    TooSlow,
    Cancelled,
    Rejected,
    Protocol,
    SlowHead,
    UnreadReplies,
    TooManyConnections,
}

impl Reason {
    pub(super) const OF_CALLS: [Self; 8] = [
        Self::Invalid,
        Self::Unsupported,
        Self::NoPolicy,
        Self::TooLarge,
        Self::NoMemory,
        Self::TooSlow,
        Self::Cancelled,
        Self::Rejected,
    ];
    pub(super) const OF_CONNECTIONS: [Self; 4] =
        [Self::Protocol, Self::SlowHead, Self::UnreadReplies, Self::TooManyConnections];

    /// Its label, and what the log says. A request's own text stays out of the log.
    pub(super) fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Invalid => ("invalid", "a call was malformed"),
            Self::Unsupported => {
                ("unsupported", "a call had an unknown method, content type or compression")
            }
            Self::NoPolicy => ("no_policy", "a call came before any policy"),
            Self::TooLarge => ("too_large", "a call was too large to judge"),
            Self::NoMemory => ("no_memory", "a call found no memory to arrive or wait in"),
            Self::TooSlow => ("too_slow", "a call took too long to arrive"),
            Self::Cancelled => ("cancelled", "a caller gave up on a call"),
            Self::Rejected => ("rejected", "a call's head was not valid HTTP/2, or was refused"),
            Self::Protocol => ("protocol", "a connection failed"),
            Self::SlowHead => ("too_slow", "closed a connection whose request took too long"),
            Self::UnreadReplies => ("unread", "closed a connection that does not read its replies"),
            Self::TooManyConnections => {
                ("too_many", "closed the idlest connection for a new one; raise --max-memory")
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Failures([Tally; Reason::OF_CALLS.len() + Reason::OF_CONNECTIONS.len()]);

#[derive(Default)]
struct Tally {
    total: AtomicU64,
    logged: Mutex<Option<Instant>>,
}

impl Failures {
    pub fn record(&self, reason: Reason) {
        self.add(reason, 1);
    }

    pub fn add(&self, reason: Reason, count: u64) {
        self.add_with(reason, count, None);
    }

    /// Records the error that ended a connection, unless the peer only left, as a TCP probe does.
    pub fn record_broken(&self, error: &anyhow::Error) {
        log_failed_connection(error);
        let left = error.chain().any(|cause| {
            let in_h2 = || cause.downcast_ref::<h2::Error>()?.get_io();
            let kind = cause.downcast_ref::<io::Error>().or_else(in_h2).map(io::Error::kind);
            use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected, UnexpectedEof};
            matches!(kind, Some(BrokenPipe | ConnectionReset | NotConnected | UnexpectedEof))
        });
        if !left {
            self.add_with(Reason::Protocol, 1, Some(error));
        }
    }

    #[cold]
    fn add_with(&self, reason: Reason, count: u64, error: Option<&anyhow::Error>) {
        let tally = &self.0[reason as usize];
        let total = tally.total.fetch_add(count, Relaxed) + count;
        let Some(mut logged) = tally.logged.try_lock() else { return };
        if logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            let ((reason, message), error) = (reason.words(), error.map(|it| format!("{it:#}")));
            tracing::warn!(reason, total, error, "{message}");
        }
    }

    pub(super) fn total(&self, reason: Reason) -> u64 {
        self.0[reason as usize].total.load(Relaxed)
    }
}
