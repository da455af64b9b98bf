//! Where a call's counters stand.

use serde::{Deserialize, Serialize};

use crate::call::{Call, Entry};
use crate::engine::Core;
use crate::engine::plan::{Plan, Purpose};
use crate::policy::Domain;
use crate::store::{self, Action};
use crate::text;
use crate::time::whole_seconds;

/// Where a call's descriptors stand. Nothing was charged for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The call would pass now.
    pub admitted: bool,
    /// One for each of the call's, in order.
    pub descriptors: Vec<DescriptorUsage>,
}

/// Where one descriptor stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DescriptorUsage {
    /// As `k=v,k=v`.
    pub descriptor: String,
    /// The same as its counter has it, if a rule folds a value or counts it with others.
    pub counted_as: Option<String>,
    /// The rule that it reaches.
    pub rule: Option<String>,
    /// Its rule is `unlimited`.
    pub unlimited: bool,
    /// Its limits are counted, but refuse nothing.
    pub shadow_mode: bool,
    /// It is one of the call's quotas.
    pub quota_mode: bool,
    /// Each limit that applies.
    pub limits: Vec<LimitUsage>,
}

/// Where a descriptor stands against one limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LimitUsage {
    /// The limit's `name`.
    pub name: Option<String>,
    /// As a policy names it.
    pub algorithm: String,
    /// The hits that a window admits.
    pub limit: u64,
    /// An override gives `limit`.
    pub overridden: bool,
    /// Such as `1h`. A concurrency limit has none.
    pub window: Option<String>,
    /// The hits that count now.
    pub used: u64,
    /// The hits that would still fit.
    pub remaining: u64,
    /// Until the limit is whole again.
    pub reset_seconds: u64,
    /// The call's cost would not fit.
    pub over: bool,
}

impl LimitUsage {
    /// Such as `burst, 5 per 1s, sliding_log`.
    pub(crate) fn title(&self) -> String {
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

impl Core {
    /// Reads a plan of looks or clearings that a store has applied.
    pub fn conclude_inspection(&self, plan: &Plan, call: &Call) -> Usage {
        let cleared = plan.ops.iter().filter(|op| op.action == Action::Clear);
        cleared.for_each(|op| self.queues.wake(op.key));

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
        for op in &plan.ops {
            let Purpose::Limit { limit, size } = op.purpose else { continue };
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
                reset_seconds: whole_seconds(op.outcome.reset_in.into()),
                over: op.outcome.over,
            });
        }
        Usage { admitted: !store::refused(&plan.ops), descriptors }
    }
}

fn counted_as(domain: &Domain, entries: &[Entry]) -> Option<String> {
    let mut counted = Vec::new();
    domain.rules.walk(entries, |entry, _, value| counted.push((entry.key.into(), value.text())));
    let differs = counted.iter().zip(entries).any(|((_, value), entry)| **value != *entry.value);
    differs.then(|| text::descriptor(counted))
}
