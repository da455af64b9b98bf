use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};

use crate::net::tls::KeyPair;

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

    pub fn key_pair(&self, certificate: &str, key: &str) -> Result<Option<KeyPair>> {
        let paths = (self.path(certificate), self.path(key));
        ensure!(
            paths.0.is_some() == paths.1.is_some(),
            "set both {certificate} and {key}, or neither"
        );
        Ok(KeyPair::of(paths.0, paths.1))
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
