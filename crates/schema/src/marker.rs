//! In a spec, an object whose one key starts with `$` is a marker. Plain data of that shape is wrapped.

use serde_json::{Map, json};

use crate::Json;

/// Makes plain JSON safe to stand in a spec: nothing in it will be taken for a marker.
pub fn escape(value: Json) -> Json {
    match value {
        Json::Array(items) => items.into_iter().map(escape).collect(),
        Json::Object(fields) => wrap(fields.into_iter().map(|(key, value)| (key, escape(value))).collect()),
        scalar => scalar,
    }
}

pub(crate) fn wrap(fields: Map<String, Json>) -> Json {
    let object = Json::Object(fields);
    if marker(&object).is_some() { json!({ "$object": object }) } else { object }
}

pub(crate) fn marker(value: &Json) -> Option<(&str, &Json)> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    fields.iter().next().map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| key.starts_with('$'))
}
