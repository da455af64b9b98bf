use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use super::Span;
use crate::policy::{Mistake, Source, credentials};

/// Past this many mistakes the file is hardly a policy, and more would only cost memory.
const MAX_MISTAKES: usize = 10_000;

/// Collects mistakes in source order. One that aliases repeat is kept once.
pub(in crate::policy) struct Report<'a> {
    sources: &'a [Source],
    /// The names of places that have no text. Their numbers go on from those of the sources.
    places: RefCell<Vec<String>>,
    /// Each with its help, and whether it is only a warning.
    found: RefCell<BTreeMap<(Span, String), (String, bool)>>,
}

impl<'a> Report<'a> {
    pub fn new(sources: &'a [Source]) -> Self {
        Self { sources, places: RefCell::default(), found: RefCell::default() }
    }

    pub fn add(&self, at: Span, message: impl Into<String>, help: impl Into<String>) {
        let mut found = self.found.borrow_mut();
        if found.len() < MAX_MISTAKES {
            found.insert((at, message.into()), (help.into(), false));
        }
    }

    pub fn warn(&self, at: Span, message: String, help: &str) {
        self.found.borrow_mut().insert((at, message), (help.into(), true));
    }

    /// A place in something that is no file.
    pub fn place(&self, name: String) -> Span {
        let mut places = self.places.borrow_mut();
        places.push(name);
        Span { source: (self.sources.len() + places.len() - 1) as u32, ..Span::default() }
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
        let (name, _) = self.source(at);
        if at.line == 0 { name } else { format!("{name}:{}:{}", at.line, at.column) }
    }

    /// The mistakes, and the warnings.
    pub fn finish(&self) -> (Vec<Mistake>, Vec<Mistake>) {
        let mut sensitive = BTreeMap::new();
        let found = self.found.take().into_iter().map(|((at, message), (help, is_warning))| {
            let (name, text) = self.source(at);
            let mut mistake = Mistake::at(&name, text, at, message, Some(help));
            mistake.is_warning = is_warning;
            mistake.is_sensitive =
                *sensitive.entry(at.source).or_insert_with(|| credentials::are_in(text));
            mistake
        });
        found.partition(|mistake| !mistake.is_warning)
    }

    fn source(&self, at: Span) -> (String, &str) {
        match self.sources.get(at.source as usize) {
            Some(source) => (source.name.clone(), &source.text),
            None => (self.places.borrow()[at.source as usize - self.sources.len()].clone(), ""),
        }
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
