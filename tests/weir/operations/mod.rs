//! The server over its lifetime: reloads, restarts, certificates, abuse, and what operators see.

mod admin;
mod container;
mod credentials;
mod endurance;
mod metrics;
mod overrides;
mod reload;
mod state;
mod tls;
mod traces;

/// So many a day, in a window that no midnight can cut short.
fn per_day(limit: u32) -> String {
    crate::support::user_policy(&format!("algorithm: sliding_log, limit: {limit}, unit: day"))
}
