//! What a limiter hears from other replicas: overrides, and the state of controllers.

use std::time::Duration;

use arc_swap::Guard;
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::{Limiter, admin::row};
use crate::engine::Override;
use crate::store::{Peers, Store, TableEdit, random_bytes};
use crate::time::regularly;

/// How often controllers are synced. A report to a follower reaches the law this much later.
const SYNC_PERIOD: Duration = Duration::from_millis(200);
const OVERRIDES_PERIOD: Duration = Duration::from_millis(500);

pub(super) struct Replica {
    name: String,
    /// The version of the overrides that it has.
    overrides_version: Mutex<String>,
}

impl Default for Replica {
    fn default() -> Self {
        let name = format!("{:016x}", u64::from_le_bytes(random_bytes()));
        Self { name, overrides_version: Mutex::default() }
    }
}

impl<S: Store> Limiter<S> {
    /// Learns what the other replicas know before the first call, unless their store is slow or down.
    pub async fn catch_up(&self) {
        let Some(peers) = self.store.peers() else { return };
        let both = async { tokio::join!(self.pull_overrides(peers), self.sync_controllers(peers)) };
        let _ = tokio::time::timeout(OVERRIDES_PERIOD, both).await;
    }

    pub(super) async fn keep_in_step(&self) {
        let Some(peers) = self.store.peers() else { return };
        tokio::join!(
            regularly(OVERRIDES_PERIOD, || self.pull_overrides(peers)),
            regularly(SYNC_PERIOD, || self.sync_controllers(peers)),
        );
    }

    async fn pull_overrides(&self, peers: &dyn Peers) {
        let known = self.replica.overrides_version.lock().clone();
        let Ok(Some(mut rows)) = peers.read_overrides(&known).await else { return };
        let Some(version) = rows.remove("version") else {
            // The store has lost them, or never had any.
            let rows: Vec<_> = self.core.list_overrides().iter().map(row).collect();
            if !rows.is_empty() {
                let _ = peers.edit_overrides(TableEdit::Restore, &rows).await;
            }
            return;
        };
        let all = rows.values().filter_map(|json| serde_json::from_str::<Override>(json).ok());
        let (live, expired): (Vec<_>, Vec<_>) = all.partition(|it| it.is_live(self.core.now()));
        self.core.replace_overrides(live);
        *self.replica.overrides_version.lock() = version;
        if !expired.is_empty() {
            let _ = peers
                .edit_overrides(TableEdit::Remove, &Vec::from_iter(expired.iter().map(row)))
                .await;
        }
    }

    async fn sync_controllers(&self, peers: &dyn Peers) {
        let (active, replica) = (Guard::into_inner(self.core.active()), &self.replica.name);
        let syncs = active.controllers.iter().map(|controller| async move {
            let (report, state) = controller.start_sync(replica);
            match peers.sync(controller.spec.tag, replica, &report, &state).await {
                Ok(it) => {
                    controller.finish_sync(it.leads, &it.leader_state, &it.reports, self.core.now())
                }
                Err(_) => controller.sync_failed(self.core.now()),
            }
        });
        join_all(syncs).await;
    }
}
