//! One controller on several replicas. One of them leads: it hears what all have seen, and decides
//! for all.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::shares::{Demand, Shares};
use super::{Controller, envoy::Samples, law::Law, report::Reading};
use crate::time::{Period, UnixTime};

/// How long a follower's last report of its demand counts, and how long one goes on following a
/// leader that it cannot reach.
const SYNC_TIMEOUT: Period = Period::from_millis(2_500);

#[derive(Default)]
pub(super) struct Peers {
    pub following: bool,
    /// When the last sync worked, unless this replica is on its own.
    synced: Option<UnixTime>,
    /// A follower's last second, until it is sent.
    pub unsent: Option<Demand>,
    demand: HashMap<String, (Demand, UnixTime)>,
    /// How many had demand.
    pub busy: usize,
}

/// What a follower has seen since its last report.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct FollowerReport {
    replica: String,
    admitted: f64,
    demand: Option<Demand>,
    samples: Samples,
    reports: Vec<(Box<str>, Reading)>,
}

/// What the leader has decided, and the status that followers show.
#[derive(Serialize, Deserialize)]
struct LeaderState {
    rate: f64,
    shares: Shares,
    demand: f64,
    admitted: f64,
    reading: Option<f64>,
    reporters: usize,
    silent: bool,
    busy: usize,
}

impl Peers {
    /// Adds the followers' demand to the leader's own.
    pub fn pool(&mut self, own: &mut Demand, now: UnixTime) {
        self.demand.retain(|_, (demand, heard)| demand.total > 0.0 && now < *heard + SYNC_TIMEOUT);
        self.busy = self.demand.len() + usize::from(own.total > 0.0);
        self.demand.values().for_each(|(demand, _)| own.absorb(demand));
    }
}

impl Controller {
    /// What to send in a sync, as JSON: a follower's report and a leader's state. One is empty.
    pub fn start_sync(&self, replica: &str) -> (String, String) {
        let state = &mut *self.state.lock();
        let json = |text: serde_json::Result<String>| text.unwrap_or_default();
        if state.peers.following {
            let report = FollowerReport {
                replica: replica.into(),
                admitted: std::mem::take(&mut self.demand.lock().admitted),
                demand: state.peers.unsent.take(),
                samples: std::mem::take(&mut self.samples.lock()),
                reports: self.reporters.lock().drain(),
            };
            return (json(serde_json::to_string(&report)), String::new());
        }
        let [per_weight, least] =
            [&self.share_per_weight, &self.least_share].map(|it| f64::from_bits(it.load(Relaxed)));
        let super::ControllerStatus { demand, admitted, reading, reporters, silent, .. } =
            state.status;
        let leader_state = LeaderState {
            rate: self.rate(),
            shares: Shares { per_weight, least },
            demand,
            admitted,
            reading,
            reporters,
            silent,
            busy: state.peers.busy,
        };
        (String::new(), json(serde_json::to_string(&leader_state)))
    }

    /// Takes in a sync's reply. `leader_state` is another replica's, if there is one to follow or
    /// inherit. Only the leader gets `reports`.
    pub fn finish_sync(&self, leads: bool, leader_state: &str, reports: &[String], now: UnixTime) {
        let state = &mut *self.state.lock();
        if let Ok(LeaderState {
            rate,
            shares,
            demand,
            admitted,
            reading,
            reporters,
            silent,
            busy,
        }) = serde_json::from_str(leader_state)
        {
            self.publish(self.spec.clamp(rate), shares);
            if self.in_flight.is_none() {
                state.status = super::ControllerStatus {
                    demand,
                    admitted,
                    reading,
                    reporters,
                    silent,
                    ..state.status.clone()
                };
            }
            state.peers.busy = busy;
        }
        if leads && (state.peers.following || !leader_state.is_empty()) {
            (state.law, state.heard) = (Law::new(&self.spec, self.rate()), now);
        }
        (state.peers.following, state.peers.synced) = (!leads, Some(now));
        for report in
            reports.iter().filter_map(|json| serde_json::from_str::<FollowerReport>(json).ok())
        {
            self.demand.lock().admitted += report.admitted;
            self.samples.lock().absorb(&report.samples);
            report
                .reports
                .iter()
                .for_each(|(name, reading)| _ = self.reporters.lock().record(name, *reading, now));
            state.peers.demand.extend(report.demand.map(|demand| (report.replica, (demand, now))));
        }
    }

    /// A replica that stays cut off steers alone, from its even part of the rate.
    pub fn sync_failed(&self, now: UnixTime) {
        let state = &mut *self.state.lock();
        if state.peers.synced.take_if(|synced| now > *synced + SYNC_TIMEOUT).is_some() {
            let rate = self.spec.clamp(self.rate() / state.peers.busy.max(1) as f64);
            self.publish(rate, Shares { per_weight: 0.0, least: rate });
            (state.law, state.peers) = (Law::new(&self.spec, rate), Peers::default());
        }
    }
}
