//! Derives a block's JSON Schema from the type that reads it, in the form that the planner works with.
//!
//! The planner follows only `type`, `properties`, `items` and `additionalProperties`, fills in each `default`, and
//! shows a `description` as the hint for a wrong value. A doc comment on a block's type or field would become such a
//! hint, so those have plain comments.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::json;
use shipway_schema::Json;

pub(crate) fn schema_of<T: JsonSchema>() -> Json {
    let mut settings = SchemaSettings::default();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let generator = settings
        .with_transform(RecursiveTransform(merge_alternatives))
        .with_transform(RecursiveTransform(simplify))
        .with_transform(RecursiveTransform(add_hint))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("title");
    // The stack file's reader has made sure that a block is a map.
    schema.remove("type");
    schema.to_value()
}

/// Turns the `anyOf` of a short and a long form into one schema with both types.
fn merge_alternatives(schema: &mut Schema) {
    let Some(Json::Array(alternatives)) = schema.remove("anyOf") else { return };
    let mut types = Vec::new();
    for alternative in alternatives {
        let Json::Object(mut keywords) = alternative else { continue };
        types.extend(keywords.remove("type"));
        schema.ensure_object().extend(keywords);
    }
    schema.insert("type".into(), types.into());
}

fn simplify(schema: &mut Schema) {
    // A default that the planner filled in would be part of the spec, and so of each pod's version.
    schema.remove("default");
    schema.remove("format");
    // An optional key is left out, and is never null.
    if let Some(Json::Array(types)) = schema.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        schema.insert("type".into(), only.clone());
    }
    if let Some(Json::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
        // One wrong value would be reported twice.
        schema.remove("type");
    }
}

/// Says how to write the common shapes, where a key has no hint of its own.
fn add_hint(schema: &mut Schema) {
    let text = json!({ "type": "string" });
    let hint = if schema.get("type").is_some_and(|name| name == "boolean") {
        "write true or false"
    } else if schema.get("items") == Some(&text) {
        "write a list of text"
    } else if schema.get("additionalProperties") == Some(&text) {
        "write a map of text"
    } else {
        return;
    };
    schema.ensure_object().entry("description").or_insert(hint.into());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{ContainerOptions, VolumeOptions};

    #[test]
    fn a_schema_has_no_keyword_that_the_planner_would_fill_in_or_not_follow() {
        for schema in [schema_of::<ContainerOptions>(), schema_of::<VolumeOptions>()] {
            for word in ["default", "null", "$ref", "anyOf", "oneOf", "allOf"] {
                assert!(!schema.to_string().contains(&format!("{word:?}")), "{word} is in {schema}");
            }
            assert_eq!(schema["additionalProperties"], false);
        }
    }

    #[test]
    fn a_short_and_a_long_form_share_one_schema() {
        let expected = json!({
            "type": ["integer", "object"],
            "description": "write a number, or { soft: N, hard: N }",
            "additionalProperties": false,
            "required": ["soft", "hard"],
            "properties": { "soft": { "type": "integer" }, "hard": { "type": "integer" } },
        });
        assert_eq!(schema_of::<ContainerOptions>()["properties"]["ulimits"]["additionalProperties"], expected);
    }

    #[test]
    fn every_description_says_what_to_write() {
        for schema in [schema_of::<ContainerOptions>(), schema_of::<VolumeOptions>()] {
            let text = schema.to_string();
            assert_eq!(text.matches(r#""description":"#).count(), text.matches(r#""description":"write "#).count());
        }
    }
}
