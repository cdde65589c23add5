//! Writes the Python SDK's types from the stack file's JSON Schema.

use serde_json::Value as Json;
fn class_name(definition: &str) -> String {
    definition
        .split('-')
        .flat_map(|word| word.chars().enumerate().map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c }))
        .collect()
}

fn annotation(schema: &Json, definitions: &Json) -> String {
    let (schema, allows) = (schema.pointer("/allOf/0").unwrap_or(schema), |schema: &Json, name: &str| {
        schema["type"].as_array().is_some_and(|types| types.contains(&name.into()))
    });
    if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
        return format!("{}{}", class_name(name), if allows(&definitions[name], "string") { " | Text" } else { "" });
    }
    let options = [
        allows(schema, "array").then(|| format!("Sequence[{}]", annotation(&schema["items"], definitions))),
        allows(schema, "object")
            .then(|| format!("Mapping[str, {}]", annotation(&schema["additionalProperties"], definitions))),
        allows(schema, "string").then(|| {
            if allows(schema, "number") {
                "Text"
            } else if allows(schema, "integer") {
                "int | str"
            } else if allows(schema, "boolean") {
                "bool | str"
            } else {
                "str"
            }
            .to_owned()
        }),
    ];
    Some(options.into_iter().flatten().collect::<Vec<_>>().join(" | "))
        .filter(|all| !all.is_empty())
        .unwrap_or("Any".into())
}

pub fn types(schema: &Json) -> String {
    let definitions = &schema["definitions"];
    let mut text = String::from(HEAD);
    for (name, definition) in
        definitions.as_object().into_iter().flatten().filter(|(name, _)| {
            !["stack-file", "environment", "override", "parameter", "program"].contains(&name.as_str())
        })
    {
        // Some keys, such as `class` and `with`, are Python's own words, which only this form allows.
        text += &format!("\n{0} = TypedDict(\n    \"{0}\",\n    {{\n", class_name(name));
        for (key, field) in definition["properties"].as_object().into_iter().flatten() {
            text += &format!("        \"{key}\": \"{}\",\n", annotation(field, definitions));
        }
        text += "    },\n    total=False,\n)\n";
    }
    text
}

const HEAD: &str = r#""""The stack file's entries. `cargo xtask docs` writes this file from the JSON Schema."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

Text = str | int | float | bool
"#;
