//! Small conversions between Compose's values and a stack file's.

use shipway_schema::{Json, Span, Template};

use crate::is_true;

/// Text in which nothing is a reference.
pub(crate) fn literal(text: &str) -> String {
    Template::text(text, Span::default()).to_string()
}

/// The same for all text in a value.
pub(crate) fn literals(value: &Json) -> Json {
    match value {
        Json::String(text) => literal(text).into(),
        Json::Array(list) => list.iter().map(literals).collect(),
        Json::Object(map) => map.iter().map(|(key, value)| (key, literals(value))).collect(),
        other => other.clone(),
    }
}

pub(crate) fn is_external(entry: &Json) -> bool {
    is_true(&entry["external"]) || entry["external"].is_object()
}

/// Without what is not set, and without maps that are then empty.
pub(crate) fn tidy(value: Json) -> Json {
    let Json::Object(map) = value else { return value };
    map.into_iter()
        .map(|(key, value)| (key, tidy(value)))
        .filter(|(_, value)| !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty()))
        .collect()
}
