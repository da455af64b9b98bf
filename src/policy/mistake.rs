use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{credentials, span::Span};
use crate::text::Count;

/// How far from a mistake its line may reach and still be shown. Generated JSON is one long line.
const MAX_CONTEXT: usize = 1_000;

/// One thing that is wrong with a policy. It prints with its position and its source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub(super) is_warning: bool,
    /// Its file may hold credentials, so logs leave its source line out.
    pub(super) is_sensitive: bool,
    message: String,
    help: Option<String>,
    position: Option<Box<Position>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Position {
    file: String,
    line: usize,
    column: usize,
    /// The source line, and the part of it that is meant.
    excerpt: Option<(String, Range<usize>)>,
}

/// Everything that is wrong with a policy, in the order of its files and lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistakes(pub Vec<Mistake>);

impl Mistake {
    pub(crate) fn general(message: String, help: Option<String>) -> Self {
        Self { is_warning: false, is_sensitive: false, message, help, position: None }
    }

    pub(super) fn at(
        file: &str,
        text: &str,
        span: Span,
        message: String,
        help: Option<String>,
    ) -> Self {
        let position = Position {
            file: file.into(),
            line: span.line as usize,
            column: span.column as usize,
            excerpt: excerpt(text, span.start as usize..span.end as usize)
                .filter(|_| span.line > 0),
        };
        Self {
            is_warning: false,
            is_sensitive: false,
            message,
            help,
            position: Some(position.into()),
        }
    }
}

fn excerpt(text: &str, span: Range<usize>) -> Option<(String, Range<usize>)> {
    let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let (before, after) = text.as_bytes().split_at_checked(span.start)?;
    let head = before.iter().rev().take(MAX_CONTEXT).take_while(|byte| !is_break(byte)).count();
    let tail = after.iter().take(MAX_CONTEXT).take_while(|byte| !is_break(byte)).count();
    if head.max(tail) == MAX_CONTEXT {
        return None;
    }
    let head = text.get(span.start - head..span.start)?.trim_start_matches('\u{feff}');
    let line = format!("{head}{}", text.get(span.start..span.start + tail)?);
    Some((line, head.len()..head.len() + span.len().min(tail)))
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let level = if self.is_warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(Position { file, line, column, excerpt }) = self.position.as_deref() {
            group = match excerpt {
                Some((text, span)) => group.element(
                    Snippet::source(text)
                        .path(file)
                        .line_start(*line)
                        .annotation(AnnotationKind::Primary.span(span.clone())),
                ),
                None if *line == 0 => group.element(Origin::path(file)),
                None => group.element(Origin::path(file).line(*line).char_column(*column)),
            };
        }
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        f.write_str(&Renderer::plain().render(&[group.elements(help)]))
    }
}

impl Mistakes {
    /// Without the source lines and quotes that may hold credentials.
    pub(crate) fn for_logs(mut self) -> Self {
        for mistake in self.0.iter_mut().filter(|mistake| mistake.is_sensitive) {
            mistake.message = credentials::mask(&mistake.message);
            mistake.position.iter_mut().for_each(|position| position.excerpt = None);
        }
        self
    }

    /// The first few as logs may show them, and how many there are.
    pub(crate) fn first(self, count: usize) -> String {
        self.for_logs().list(count)
    }

    fn list(&self, count: usize) -> String {
        let shown: String =
            self.0.iter().take(count).map(|mistake| format!("{mistake}\n\n")).collect();
        format!("{shown}the policy has {}", Count(self.0.len(), "mistake"))
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.list(usize::MAX))
    }
}

impl std::error::Error for Mistakes {}
