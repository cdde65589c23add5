//! The terms in which the grammar is written.

use std::sync::Arc;

#[derive(Clone)]
pub(crate) enum Shape {
    Text,
    Integer,
    Boolean,
    /// A list of words, or one line that is split as a shell would split it.
    Command,
    /// Some other schema gives its shape.
    Any,
    List(Arc<Shape>),
    /// The user chooses the keys.
    Map(Arc<Shape>),
    /// A list, or a map by name.
    Named(Arc<Shape>),
    Record(Arc<Record>),
}

impl Shape {
    /// The shape of what a map of this shape has under `key`.
    pub fn under(&self, key: &str) -> &Self {
        match self {
            Self::Record(record) => record.field(key).unwrap_or(&Self::Any),
            Self::Map(of) | Self::Named(of) => of,
            _ => &Self::Any,
        }
    }
}

/// A map whose keys the grammar lists.
#[derive(Clone, Default)]
pub(crate) struct Record {
    /// What it is called in an error.
    pub title: &'static str,
    pub fields: Vec<Field>,
    /// The key that a single value in its place is short for.
    pub shorthand: Option<&'static str>,
    pub choice: Option<Choice>,
    pub reset: Option<Reset>,
    /// It takes blocks named for targets.
    pub has_blocks: bool,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub key: &'static str,
    pub shape: Shape,
    /// Its description. The JSON Schema fills in `{targets}` and `{default target}`.
    pub about: &'static str,
}

/// Keys of which only one may stand.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub keys: &'static [&'static str],
    pub replaces: Replaces,
}

/// What an override replaces when it has one of a choice's keys.
#[derive(Clone, Copy)]
pub(crate) enum Replaces {
    TheOtherKeys,
    TheWholeRecord,
}

/// An override that changes one key drops another, which made sense only with the earlier value.
#[derive(Clone, Copy)]
pub(crate) struct Reset {
    pub changed: &'static str,
    pub dropped: &'static str,
}

impl Record {
    pub fn new(title: &'static str, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { title, fields: fields.into_iter().collect(), ..Self::default() }
    }

    pub fn short_for(self, key: &'static str) -> Self {
        Self { shorthand: Some(key), ..self }
    }

    pub fn one_of(self, keys: &'static [&'static str], replaces: Replaces) -> Self {
        Self { choice: Some(Choice { keys, replaces }), ..self }
    }

    pub fn with_reset(self, reset: Reset) -> Self {
        Self { reset: Some(reset), ..self }
    }

    pub fn with_blocks(self) -> Self {
        Self { has_blocks: true, ..self }
    }

    pub fn shape(self) -> Shape {
        Shape::Record(Arc::new(self))
    }

    pub fn field(&self, key: &str) -> Option<&Shape> {
        self.fields.iter().find(|field| field.key == key).map(|field| &field.shape)
    }
}
