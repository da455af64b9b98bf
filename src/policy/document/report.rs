use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use super::Span;
use crate::policy::{Mistake, Source};

/// Past this many mistakes the file is hardly a policy, and more would only cost memory.
const MAX_MISTAKES: usize = 10_000;

/// Collects mistakes in source order. One that aliases repeat is kept once.
pub(in crate::policy) struct Report<'a> {
    sources: &'a [Source],
    found: RefCell<BTreeMap<(Span, String), String>>,
}

impl<'a> Report<'a> {
    pub fn new(sources: &'a [Source]) -> Self {
        Self { sources, found: RefCell::default() }
    }

    pub fn add(&self, at: Span, message: impl Into<String>, help: impl Into<String>) {
        let mut found = self.found.borrow_mut();
        if found.len() < MAX_MISTAKES {
            found.insert((at, message.into()), help.into());
        }
    }

    /// Reports a mistake that leaves no value.
    pub fn fail<T>(
        &self,
        at: Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.add(at, message, help);
        None
    }

    /// `file:line:column`, to point from one mistake to another place.
    pub fn locate(&self, at: Span) -> String {
        format!("{}:{}:{}", self.sources[at.source as usize].name, at.line, at.column)
    }

    pub fn into_mistakes(self) -> impl Iterator<Item = Mistake> {
        self.found.into_inner().into_iter().map(|((at, message), help)| {
            Mistake::at(&self.sources[at.source as usize], at, message, Some(help))
        })
    }
}

/// A policy's text inside a message: in backticks, on one line, and cut short.
pub(in crate::policy) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown = &self.0[..self.0.floor_char_boundary(80)];
        let more = if shown.len() < self.0.len() { "..." } else { "" };
        write!(f, "`{}{more}`", shown.escape_debug())
    }
}
