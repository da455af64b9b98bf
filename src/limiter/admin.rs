//! What operators ask of a limiter.

use std::time::Duration;

use arc_swap::Guard;

use super::Limiter;
use crate::call::{Call, InvalidCall};
use crate::engine::admin::{Explanation, OverrideChange, Usage};
use crate::engine::{BadOverride, Override, OverrideTarget, Plan, Stage};
use crate::store::{Action, Store, TableEdit, Unavailable};

/// Why an operator's request was not done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// The call is malformed.
    #[error(transparent)]
    Call(#[from] InvalidCall),
    /// The override would not do what it says.
    #[error(transparent)]
    Override(#[from] BadOverride),
    /// The shared store did not answer. A guess from memory would mislead here.
    #[error(transparent)]
    Store(#[from] Unavailable),
}

impl<S: Store> Limiter<S> {
    pub async fn usage(&self, call: &Call<'_>) -> Result<Usage, AdminError> {
        self.inspect(call, Action::Look).await
    }

    /// Clears the counters of a call's descriptors.
    pub async fn reset(&self, call: &Call<'_>) -> Result<Usage, AdminError> {
        self.inspect(call, Action::Clear).await
    }

    pub async fn explain(&self, call: &Call<'_>) -> Result<Explanation, AdminError> {
        let usage = self.usage(call).await?;
        Ok(self.core.with_policy(|policy| Explanation::of(usage, call, policy)))
    }

    /// It takes the place of any other for the same counter. Returns it as it was understood.
    pub async fn set_override(&self, new: Override) -> Result<Override, AdminError> {
        let (new, replaced) = self.core.plan_override(new)?;
        self.change_overrides(OverrideChange { set: Some(new.clone()), removed: replaced }).await?;
        Ok(new)
    }

    /// Removes the overrides of the target's counter, and says whether there was one.
    pub async fn remove_override(&self, target: &OverrideTarget) -> Result<bool, AdminError> {
        let removed = self.core.plan_removal(target);
        let had_expired = self.core.overrides.have_expired(&removed, self.core.now());
        Ok(self.change_overrides(OverrideChange { set: None, removed }).await? && !had_expired)
    }

    async fn inspect(&self, call: &Call<'_>, action: Action) -> Result<Usage, AdminError> {
        call.check()?;
        let active = Guard::into_inner(self.core.active());
        let matches = self.core.matches(call, &active);
        let mut plan = Plan::new(&matches);
        self.core.plan(&mut plan, call, Stage::Inspect(action), Duration::ZERO);
        self.apply(&mut plan, None).await.map_err(|_| Unavailable::of(&self.store))?;
        Ok(self.core.conclude_inspection(&plan, call))
    }

    /// Tells the other replicas first. Returns whether anything was removed.
    async fn change_overrides(&self, change: OverrideChange) -> Result<bool, Unavailable> {
        let mut removed = false;
        if let Some(peers) = self.store.peers() {
            if let Some(new) = &change.set {
                peers.edit_overrides(TableEdit::Put, &[row(new)]).await?;
            }
            let rows: Vec<_> = change.removed.iter().map(|it| (json(it), String::new())).collect();
            removed = !rows.is_empty() && peers.edit_overrides(TableEdit::Remove, &rows).await? > 0;
        }
        Ok(self.core.change_overrides(change) || removed)
    }
}

/// Replicas share a table from each target to its override, both as JSON.
pub(super) fn row(of: &Override) -> (String, String) {
    (json(&of.target), json(of))
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
