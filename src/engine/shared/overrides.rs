//! Overrides in Redis: a table from each target to its override, both as JSON.

use super::{Sharing, Unavailable};
use crate::engine::Engine;
use crate::engine::admin::{Override, OverrideTarget};
use crate::store::redis::TableEdit;
use crate::time::ClockExt;

const TABLE: &str = "overrides";

impl Engine {
    /// Sets or removes an override for all replicas. Returns whether that changed anything.
    pub(in crate::engine) async fn push_override(
        &self,
        target: &OverrideTarget,
        new: Option<&Override>,
    ) -> Result<bool, Unavailable> {
        let Some(Sharing { store, .. }) = &self.sharing else { return Ok(false) };
        let (edit, row) = new.map_or((TableEdit::Remove, (json(target), String::new())), |new| {
            (TableEdit::Put, row(new))
        });
        let changed = store.redis.edit_table(TABLE, edit, &[row]).await;
        changed.map(|rows| rows > 0).map_err(|error| Unavailable(error.to_string()))
    }

    pub(super) async fn pull_overrides(&self, Sharing { store, overrides_version, .. }: &Sharing) {
        let known = overrides_version.lock().clone();
        let Ok(Some(mut rows)) = store.redis.read_table(TABLE, &known).await else { return };
        let Some(version) = rows.remove("version") else {
            // Redis has lost them, or never had any.
            let rows: Vec<_> = self.list_overrides().iter().map(row).collect();
            if !rows.is_empty() {
                let _ = store.redis.edit_table(TABLE, TableEdit::Restore, &rows).await;
            }
            return;
        };
        let all = rows.values().filter_map(|json| serde_json::from_str::<Override>(json).ok());
        let (live, expired): (Vec<_>, Vec<_>) = all.partition(|it| it.is_live(self.clock.time()));
        self.replace_overrides(live);
        *overrides_version.lock() = version;
        if !expired.is_empty() {
            let _ = store
                .redis
                .edit_table(TABLE, TableEdit::Remove, &expired.iter().map(row).collect::<Vec<_>>())
                .await;
        }
    }
}

fn row(of: &Override) -> (String, String) {
    (json(&of.target), json(of))
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
