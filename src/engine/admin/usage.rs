//! Reads and clears counters.

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::call::Entry;
use crate::engine::plan::{self, Matches, Plan, Purpose};
use crate::engine::{Call, Engine};
use crate::policy::Domain;
use crate::store::{self, Action};
use crate::text;
use crate::time::Period;

/// Where a call's descriptors stand. Nothing was charged for it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// The call would pass now.
    pub admitted: bool,
    pub descriptors: Vec<DescriptorUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DescriptorUsage {
    /// As `k=v,k=v`.
    pub descriptor: String,
    /// The same as its counter has it, if a rule folds a value or counts it with others.
    pub counted_as: Option<String>,
    /// The rule that it reaches.
    pub rule: Option<String>,
    pub unlimited: bool,
    pub shadow_mode: bool,
    pub quota_mode: bool,
    pub limits: Vec<LimitUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LimitUsage {
    pub name: Option<String>,
    pub algorithm: String,
    pub limit: u64,
    /// An override gives `limit`.
    pub overridden: bool,
    pub window: Option<String>,
    pub used: u64,
    pub remaining: u64,
    pub reset_seconds: u64,
    /// The call's cost would not fit.
    pub over: bool,
}

impl LimitUsage {
    /// Such as `burst, 5 per 1s, sliding_log`.
    pub fn title(&self) -> String {
        let name = self.name.as_ref().map_or(String::new(), |name| format!("{name}, "));
        let window =
            self.window.as_ref().map_or("at once".into(), |window| format!("per {window}"));
        format!(
            "{name}{} {window}{}, {}",
            self.limit,
            if self.overridden { " by override" } else { "" },
            self.algorithm
        )
    }
}

impl Engine {
    pub(crate) async fn usage(&self, call: &Call<'_>) -> Result<Usage, Refusal> {
        self.inspect(call, Action::Look).await
    }

    /// Clears the counters of a call's descriptors.
    pub(crate) async fn reset(&self, call: &Call<'_>) -> Result<Usage, Refusal> {
        self.inspect(call, Action::Clear).await
    }

    async fn inspect(&self, call: &Call<'_>, action: Action) -> Result<Usage, Refusal> {
        call.check()?;
        let regime = self.regime.load_full();
        let matches = Matches::of(call, &regime, &self.secret);
        let requested = plan::requested_limits(call, &matches);
        let mut plan = Plan::new(&matches);
        plan.list_ops(call, &requested, &self.settings, &*self.clock);
        for (op, purpose) in plan.ops.iter_mut().zip(&plan.purposes) {
            (op.action, op.cost) = match (purpose, op.action) {
                // A controller's total belongs to all keys.
                (Purpose::Total { .. }, _) => (Action::Look, op.cost),
                (_, Action::Refund) => (action, 0),
                _ => (action, op.cost),
            };
        }
        self.apply_or_fail(&mut plan.ops).await?;
        if action == Action::Clear {
            plan.ops.iter().for_each(|op| self.lines.wake(op.key));
        }

        let mut descriptors: Vec<_> = (call.descriptors.iter().zip(plan.matches))
            .map(|(descriptor, matched)| DescriptorUsage {
                descriptor: text::descriptor(
                    descriptor.entries.iter().map(|it| (it.key, it.value)),
                ),
                counted_as: matched
                    .rule
                    .and_then(|_| counted_as(plan.domain?, &descriptor.entries)),
                rule: matched.rule.map(|rule| rule.path.to_string()),
                unlimited: matched.rule.is_some_and(|rule| rule.unlimited),
                shadow_mode: self.settings.shadow_mode || matched.shadowed(),
                quota_mode: self.settings.in_quota(matched),
                limits: Vec::new(),
            })
            .collect();
        for (op, purpose) in plan.ops.iter().zip(&plan.purposes) {
            let Purpose::Limit { limit, size } = *purpose else { continue };
            let limits = &mut descriptors[usize::from(op.descriptor)].limits;
            // Of a network's count and its address's own, the higher one binds.
            if op.if_in_use && limits.pop_if(|it| it.used < op.outcome.used).is_none() {
                continue;
            }
            limits.push(LimitUsage {
                name: limit.name.as_deref().map(Into::into),
                algorithm: limit.algorithm.name().into(),
                limit: size,
                overridden: size != limit.size,
                window: (!limit.window.is_zero()).then(|| limit.window.to_string()),
                used: op.outcome.used,
                remaining: op.shape.capacity().saturating_sub(op.outcome.used),
                reset_seconds: op.outcome.reset_in.as_micros().div_ceil(Period::SECOND.as_micros()),
                over: op.outcome.over,
            });
        }
        Ok(Usage { admitted: !store::refused(&plan.ops), descriptors })
    }
}

fn counted_as(domain: &Domain, entries: &[Entry]) -> Option<String> {
    let mut counted = Vec::new();
    domain.rules.walk(entries, |entry, _, value| counted.push((entry.key.into(), value.text())));
    let differs = counted.iter().zip(entries).any(|((_, value), entry)| **value != *entry.value);
    differs.then(|| text::descriptor(counted))
}
