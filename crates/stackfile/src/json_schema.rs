//! The stack file's JSON Schema, for editors.

use serde_json::{Map, json};
use shipway_schema::Json;

use crate::grammar::{STACK, Shape};

/// The schema of a stack file that may have blocks for these targets. It checks keys and types, and no more.
pub fn json_schema(targets: &[&str]) -> Json {
    let mut writer = Writer { targets, definitions: Map::new() };
    let root = writer.schema(&STACK);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Shipway stack file",
        "allOf": [root, { "required": ["name"] }],
        "definitions": writer.definitions,
    })
}

struct Writer<'a> {
    targets: &'a [&'a str],
    definitions: Map<String, Json>,
}

impl Writer<'_> {
    /// Null is allowed everywhere, since an override deletes with it. So is text, for a parameter.
    fn schema(&mut self, shape: &Shape) -> Json {
        match shape {
            Shape::Text => json!({ "type": ["string", "number", "boolean", "null"] }),
            Shape::Integer => json!({ "type": ["integer", "string", "null"] }),
            Shape::Boolean => json!({ "type": ["boolean", "string", "null"] }),
            Shape::Any => json!({}),
            Shape::Command => json!({ "type": ["array", "string", "null"], "items": self.schema(&Shape::Text) }),
            Shape::List(of) => json!({ "type": ["array", "string", "null"], "items": self.schema(of) }),
            Shape::Map(of) => {
                json!({ "type": ["object", "null"], "patternProperties": { "^x-": {} }, "additionalProperties": self.schema(of) })
            }
            Shape::Named(of) => {
                let item = self.schema(of);
                json!({ "type": ["array", "object", "null"], "items": item, "additionalProperties": item })
            }
            Shape::Record(record) => {
                let name = record.title.trim_start_matches("an ").trim_start_matches("a ").replace(' ', "-");
                let mut properties = Map::new();
                for field in &record.fields {
                    properties.insert(
                        field.key.into(),
                        json!({ "description": field.about, "allOf": [self.schema(&field.shape)] }),
                    );
                }
                for target in self.targets.iter().filter(|_| record.blocks) {
                    properties.insert(
                        (*target).into(),
                        json!({ "description": format!("What only the {target} target has.") }),
                    );
                }
                let short = if record.shorthand.is_some() { &["string", "number", "boolean"][..] } else { &[] };
                let types = [&["object", "null"], short].concat();
                let definition = json!({
                    "type": types,
                    "properties": properties,
                    "patternProperties": { "^x-": {} },
                    "additionalProperties": false,
                });
                self.definitions.insert(name.clone(), definition);
                json!({ "$ref": format!("#/definitions/{name}") })
            }
        }
    }
}
