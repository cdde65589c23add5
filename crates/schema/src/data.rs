use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::{Json, Located, Span, Template};

/// A value whose shape a schema other than the stack file's gives: a provider's `with`, or a target's block.
#[derive(Debug, Clone)]
pub enum Data {
    Null(Span),
    /// `bare` if it was written without quotes, and so may be a number or a boolean.
    Scalar {
        text: Template,
        bare: bool,
    },
    List(Vec<Data>, Span),
    Map(Vec<(Located<String>, Data)>, Span),
}

impl Data {
    pub fn span(&self) -> Span {
        match self {
            Self::Scalar { text, .. } => text.span,
            Self::Null(span) | Self::List(_, span) | Self::Map(_, span) => *span,
        }
    }

    /// The number or boolean that `text` is, if it would be written back the same. So `1.10` and `0755` stay text.
    pub fn typed(text: &str) -> Option<Json> {
        let value: Json = serde_json::from_str(text).ok()?;
        let written = value.to_string();
        ((value.is_number() || value.is_boolean()) && written == text).then_some(value)
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null(_) => serializer.serialize_none(),
            Self::Scalar { text, bare } => match text.as_text().filter(|_| *bare).and_then(Self::typed) {
                Some(value) => value.serialize(serializer),
                None => text.serialize(serializer),
            },
            Self::List(items, _) => {
                let mut list = serializer.serialize_seq(Some(items.len()))?;
                items.iter().try_for_each(|item| list.serialize_element(item))?;
                list.end()
            }
            Self::Map(fields, _) => {
                let mut map = serializer.serialize_map(Some(fields.len()))?;
                fields.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
                map.end()
            }
        }
    }
}
