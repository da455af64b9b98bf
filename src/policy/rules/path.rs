use std::fmt;
use std::sync::Arc;

use crate::policy::credentials;
use crate::store::{Identity, Key, Secret};
use crate::text::{self, Escaped};

/// Where a rule stands in its domain: its name in metrics and messages.
#[derive(Debug)]
pub(crate) struct RulePath {
    pub parent: Option<Arc<RulePath>>,
    pub key: Box<str>,
    /// The value, pattern or first range; empty for any value.
    pub value: Box<str>,
    /// The values that it matches share one counter.
    pub shared: bool,
    /// Statistics show the request's value at this level.
    pub value_to_metric: bool,
    /// It is so at this level or one above.
    pub shows_values: bool,
    /// The same for the same path in any policy.
    pub id: Key,
}

impl RulePath {
    pub fn new(
        domain: &str,
        parent: Option<&Arc<Self>>,
        key: &str,
        value: &str,
        shared: bool,
        value_to_metric: bool,
    ) -> Self {
        let mut identity = Identity::default();
        identity.push(&parent.map_or(Key::default(), |parent| parent.id).to_bytes());
        [domain, key, value].iter().for_each(|part| identity.push(part.as_bytes()));
        Self {
            parent: parent.cloned(),
            key: key.into(),
            value: value.into(),
            shared,
            value_to_metric,
            shows_values: value_to_metric || parent.is_some_and(|parent| parent.shows_values),
            id: identity.hash(&Secret::NONE),
        }
    }

    /// One for each level, as envoyproxy/ratelimit names them.
    pub fn labels(&self) -> Vec<String> {
        self.levels()
            .iter()
            .map(|level| Self::label(level.key.as_bytes(), level.value.as_bytes()))
            .collect()
    }

    pub fn label(key: &[u8], value: &[u8]) -> String {
        format!("{}{}{}", Escaped(key), if value.is_empty() { "" } else { "_" }, Escaped(value))
    }

    /// As it is shown in metrics and logs, with fingerprints in place of credentials.
    pub fn redacted(&self) -> String {
        let level = |it: &&Self| text::level(&it.key, &credentials::redact(&it.key, &it.value));
        self.levels().iter().map(level).collect::<Vec<_>>().join(" > ")
    }

    /// From the top down.
    pub fn levels(&self) -> Vec<&Self> {
        let mut levels: Vec<_> =
            std::iter::successors(Some(self), |level| level.parent.as_deref()).collect();
        levels.reverse();
        levels
    }
}

/// As `route=api > user`.
impl fmt::Display for RulePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(parent) = &self.parent {
            write!(f, "{parent} > ")?;
        }
        f.write_str(&text::level(&self.key, &self.value))
    }
}
