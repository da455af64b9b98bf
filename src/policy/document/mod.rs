//! A policy as it was written: a tree of scalars, lists and maps that remember their places.

pub(super) mod config_map;
mod report;
pub(super) mod yaml;

pub(super) use super::span::Span;
pub(super) use report::{Quoted, Report};

use std::rc::Rc;

/// Cloning is cheap, so an alias shares the tree of its anchor.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub span: Span,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    /// A scalar keeps its spelling: the key that holds it decides whether `1.10` is a number.
    Scalar {
        text: Rc<str>,
        quoted: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

/// Builds nodes at this place.
impl Span {
    pub fn text(self, text: &str) -> Node {
        Node { span: self, value: Value::Scalar { text: text.into(), quoted: true } }
    }

    pub fn plain(self, value: impl ToString) -> Node {
        Node { span: self, value: Value::Scalar { text: value.to_string().into(), quoted: false } }
    }

    pub fn list(self, items: impl Iterator<Item = Node>) -> Node {
        Node { span: self, value: Value::List(items.collect()) }
    }

    pub fn map<'a>(self, fields: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
        Node {
            span: self,
            value: Value::Map(
                fields.into_iter().map(|(key, value)| (self.text(key), value)).collect(),
            ),
        }
    }
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// What it is, for a message.
    pub fn describe(&self) -> String {
        match &self.value {
            Value::Null => "empty".into(),
            Value::Scalar { text, .. } => Quoted(text).to_string(),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        }
    }
}
