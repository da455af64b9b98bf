//! What operators ask of the engine. The types here are the JSON of the admin API.

mod explain;
mod overrides;
mod usage;

pub(crate) use explain::DescriptorExplanation;
pub(super) use overrides::OverrideIndex;
pub(crate) use overrides::{Override, OverrideTarget, Overrides, TextEntry};
pub(crate) use usage::{DescriptorUsage, Usage};

/// Why an operator's request was not done.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Call(#[from] super::InvalidCall),
    #[error(transparent)]
    Override(#[from] overrides::BadOverride),
    #[error(transparent)]
    Store(#[from] super::Unavailable),
}
