//! What operators ask of the core. The types here are the JSON of the admin API.

mod explain;
mod overrides;
mod usage;

pub(crate) use explain::{DescriptorExplanation, Explanation};
pub(crate) use overrides::{OverrideChange, Overrides};
pub use usage::{DescriptorUsage, LimitUsage, Usage};
