use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::net::tls::KeyPair;
use crate::time::{MAX_WINDOW, parse_duration};

/// Longer than any process lives. Manifests write Go's longest duration, 292 years, for this.
pub(super) const FOREVER: Duration = Duration::from_micros(MAX_WINDOW.as_micros());

/// Variables by type. An error names its variable, and never quotes the value, which may be a secret.
pub(super) struct Environment<'a>(Box<Lookup<'a>>);

type Lookup<'a> = dyn Fn(&str) -> Option<String> + 'a;

impl<'a> Environment<'a> {
    pub fn new(lookup: impl Fn(&str) -> Option<String> + 'a) -> Self {
        Self(Box::new(lookup))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        (self.0)(name)
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.text(name).map(Into::into)
    }

    pub fn parse<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.text(name)
            .map(|text| parse(text.trim()).map_err(|error| anyhow!("{name} is not valid: {error}")))
            .transpose()
    }

    pub fn switch(&self, name: &str) -> Result<bool> {
        Ok(self.parse(name, boolean)?.unwrap_or(false))
    }

    pub fn key_pair(&self, certificate: &str, key: &str) -> Option<KeyPair> {
        let paths = (self.path(certificate), self.path(key));
        if paths.0.is_some() != paths.1.is_some() {
            tracing::warn!("only one of {certificate} and {key} is set, so neither is used");
        }
        KeyPair::of(paths.0, paths.1)
    }

    /// A translated value, unless our own variable for the same setting is there.
    pub fn unless_ours<T>(&self, ours: &str, translated: T) -> Option<T> {
        self.text(ours).is_none().then_some(translated)
    }
}

pub(super) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err("write true or false"),
    }
}

/// A duration, unless it is zero, which Go's libraries take for no setting.
pub(super) fn duration(text: &str) -> Result<Option<Duration>, &'static str> {
    let duration = if text == "0" { Some(Duration::ZERO) } else { parse_duration(text) };
    let duration = duration.ok_or("write a duration such as 500ms, 90s or 1h30m")?;
    Ok(Some(duration.min(FOREVER)).filter(|it| !it.is_zero()))
}
