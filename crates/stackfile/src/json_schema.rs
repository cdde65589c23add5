//! The stack file's JSON Schema, for editors.

use std::collections::BTreeMap;

use serde_json::{Map, json};
use shipway_schema::{Json, OpType, TargetProfile};

use crate::grammar::STACK;
use crate::selection::default_target;
use crate::shape::{Field, Record, Shape};

/// The schema of a stack file that may have blocks for these targets, and `ops` of these types.
///
/// It checks keys and types, and no more.
pub fn json_schema(targets: &[TargetProfile], op_types: &BTreeMap<String, OpType>) -> Json {
    let mut writer = Writer { targets, definitions: Map::new() };
    let root = writer.schema(&STACK);
    if let Some(op) = writer.definitions.get_mut("op")
        && !op_types.is_empty()
    {
        op["allOf"] = op_types.iter().map(|(name, op_type)| spec_rule(name, &op_type.schema)).collect();
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Shipway stack file",
        "allOf": [root, { "required": ["name"] }],
        "definitions": writer.definitions,
    })
}

/// Holds the spec of an op against its type's schema.
fn spec_rule(op_type: &str, schema: &Json) -> Json {
    let mut spec = schema.clone();
    if let Some(keywords) = spec.as_object_mut() {
        keywords.remove("$schema");
    }
    allow_references(&mut spec);
    json!({
        "if": { "type": "object", "required": ["type"], "properties": { "type": { "const": op_type } } },
        "then": { "properties": { "spec": spec } },
    })
}

/// A reference may stand for any value, and is text until a run resolves it.
fn allow_references(schema: &mut Json) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // A recursive type refers to definitions that are not copied here.
    keywords.retain(|keyword, _| !["$ref", "$defs"].contains(&keyword.as_str()));
    for (keyword, value) in keywords.iter_mut() {
        let subschemas = match (keyword.as_str(), value) {
            ("properties", Json::Object(fields)) => fields.values_mut().collect(),
            ("anyOf" | "oneOf" | "allOf", Json::Array(choices)) => choices.iter_mut().collect(),
            ("items" | "additionalProperties", below) => vec![below],
            _ => Vec::new(),
        };
        for subschema in subschemas {
            allow_references(subschema);
        }
    }
    // A reference would match every choice.
    if let Some(choices) = keywords.remove("oneOf") {
        keywords.insert("anyOf".into(), choices);
    }
    let description = keywords.remove("description");
    *schema = json!({ "anyOf": [schema.take(), { "type": "string", "pattern": r"\$\{" }] });
    if let Some(description) = description {
        schema["description"] = description;
    }
}

struct Writer<'a> {
    targets: &'a [TargetProfile],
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
                let value = self.schema(of);
                json!({ "type": ["object", "null"], "patternProperties": { "^x-": {} }, "additionalProperties": value })
            }
            Shape::Named(of) => {
                let item = self.schema(of);
                json!({ "type": ["array", "object", "null"], "items": item, "additionalProperties": item })
            }
            Shape::Record(record) => {
                let name = record.title.trim_start_matches("an ").trim_start_matches("a ").replace(' ', "-");
                let reference = json!({ "$ref": format!("#/definitions/{name}") });
                let definition = self.definition(record);
                self.definitions.insert(name, definition);
                reference
            }
        }
    }

    fn description(&self, field: &Field) -> String {
        let names: Vec<_> = self.targets.iter().map(|target| format!("`{}`", target.name)).collect();
        let default = format!("`{}`", default_target(self.targets));
        field.about.replace("{targets}", &names.join(" or to ")).replace("{default target}", &default)
    }

    fn definition(&mut self, record: &Record) -> Json {
        let mut properties = Map::new();
        for field in &record.fields {
            let property = json!({ "description": self.description(field), "allOf": [self.schema(&field.shape)] });
            properties.insert(field.key.into(), property);
        }
        if record.has_blocks {
            for target in self.targets {
                let description = format!("These settings apply only on the `{}` target.", target.name);
                properties.insert(target.name.into(), json!({ "description": description }));
            }
        }
        let mut types = vec!["object", "null"];
        if record.shorthand.is_some() {
            types.extend(["string", "number", "boolean"]);
        }
        json!({
            "type": types,
            "properties": properties,
            "patternProperties": { "^x-": {} },
            "additionalProperties": false,
        })
    }
}
