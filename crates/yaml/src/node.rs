//! The tree.

use std::rc::Rc;

use shipway_schema::{Located, Span};

/// A value and its place. Clones share their content.
#[derive(Debug, Clone)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Value {
    /// `written` is false where a key has nothing after it, and true for `null` and `~`.
    Null {
        written: bool,
    },
    /// `bare` if it has no quotes, block style or `!!str`.
    Scalar {
        text: Rc<str>,
        bare: bool,
    },
    List(Rc<[Node]>),
    /// In the order written, with no key twice.
    Map(Rc<[Entry]>),
}

pub type Entry = (Located<Rc<str>>, Node);

impl Node {
    pub fn map(entries: impl IntoIterator<Item = Entry>, span: Span) -> Self {
        Self { value: Value::Map(entries.into_iter().collect()), span }
    }

    pub fn list(items: impl IntoIterator<Item = Node>, span: Span) -> Self {
        Self { value: Value::List(items.into_iter().collect()), span }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null { .. })
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The items of a list, or none.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The entries of a map, or none.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The value of `key`, unless that is null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| &*name.value == key).map(|(_, node)| node).filter(|node| !node.is_null())
    }

    /// What kind of value this is, for an error.
    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null { .. } => "nothing",
            Value::Scalar { .. } => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}
