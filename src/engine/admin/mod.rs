//! What operators ask of the engine. The types here are the JSON of the admin API.

mod explain;
mod overrides;
mod usage;

pub(crate) use overrides::{BadOverride, Override, OverrideTarget, Overrides, TextEntry};
pub(super) use overrides::{Resized, resized};
pub(crate) use usage::{DescriptorUsage, Usage};
