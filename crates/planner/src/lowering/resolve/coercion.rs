//! Resolves free-form data, and gives it the types and the defaults of its JSON Schema.
//!
//! A scalar in a stack file is text until here, since only the schema knows whether `1.10` is a number.

use std::collections::BTreeMap;

use shipway_schema::stack::Data;
use shipway_schema::{Expr, Json, Located, Span};

use super::resolver::Resolver;
use crate::lowering::base::typed::{Field, Format, Typed};
use crate::lowering::base::value::Value;

/// Whether a scalar's spelling may say what its type is.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// It has no quotes and no reference, so `5` may be a number.
    Bare,
    /// Only the schema can make it a number or a boolean.
    Text,
}

pub(super) fn typed(resolver: &mut Resolver<'_, '_>, data: &Data, schema: &Json) -> Typed {
    match data {
        Data::Null(span) => Typed::Scalar(Value::new(Expr::literal(Json::Null), *span), Format::Plain),
        Data::Scalar { text, bare } => {
            let spelling = if *bare && text.as_text().is_some() { Spelling::Bare } else { Spelling::Text };
            scalar(resolver.value(text), spelling, schema)
        }
        Data::List(items, span) => {
            Typed::List(items.iter().map(|item| typed(resolver, item, &schema["items"])).collect(), *span)
        }
        Data::Map(written, span) => map(resolver, written, *span, schema),
    }
}

fn map(resolver: &mut Resolver<'_, '_>, written: &[(Located<String>, Data)], span: Span, schema: &Json) -> Typed {
    let mut fields = BTreeMap::new();
    for (key, data) in written {
        let schema = schema["properties"].get(&key.value).unwrap_or(&schema["additionalProperties"]);
        fields.insert(key.value.clone(), Field { key_span: key.span, data: typed(resolver, data, schema) });
    }
    // A key whose value is not set counts as not written, so that it gets its default.
    fields.retain(|_, field| !field.data.is_absent());
    for (key, schema) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(default) = schema.get("default")
            && !fields.contains_key(key)
        {
            fields.insert(key.clone(), Field { key_span: span, data: from_default(default, schema, span) });
        }
    }
    Typed::Map(fields, span)
}

fn from_default(default: &Json, schema: &Json, span: Span) -> Typed {
    match default {
        Json::Array(items) => {
            Typed::List(items.iter().map(|item| from_default(item, &schema["items"], span)).collect(), span)
        }
        Json::Object(defaults) => {
            let mut fields = BTreeMap::new();
            for (key, default) in defaults {
                let data = from_default(default, &schema["properties"][key], span);
                fields.insert(key.clone(), Field { key_span: span, data });
            }
            Typed::Map(fields, span)
        }
        _ => scalar(Value::new(Expr::literal(default.clone()), span), Spelling::Text, schema),
    }
}

fn scalar(mut value: Value, spelling: Spelling, schema: &Json) -> Typed {
    if let Some(text) = value.expr.as_text()
        && let Some(json) = as_spelled(&text, spelling, schema).or_else(|| as_schema_asks(&text, schema))
    {
        value.expr = Expr::literal(json);
    }
    let format = if schema["format"] == "file" { Format::File } else { Format::Plain };
    Typed::Scalar(value, format)
}

/// The number or boolean that bare text spells, if the schema allows that type or names none.
fn as_spelled(text: &str, spelling: Spelling, schema: &Json) -> Option<Json> {
    if spelling != Spelling::Bare {
        return None;
    }
    let json = Data::typed(text)?;
    let is_allowed = if json.is_boolean() { allows(schema, "boolean") } else { allows_numbers(schema) };
    (is_allowed || schema["type"].is_null()).then_some(json)
}

/// The text as the first of string, number and boolean that the schema allows and that it can be read as.
fn as_schema_asks(text: &str, schema: &Json) -> Option<Json> {
    if allows(schema, "string") {
        return Some(text.into());
    }
    if allows_numbers(schema)
        && let Ok(number) = serde_json::from_str(text)
    {
        return Some(Json::Number(number));
    }
    if allows(schema, "boolean") {
        return text.parse().ok().map(Json::Bool);
    }
    None
}

fn allows_numbers(schema: &Json) -> bool {
    allows(schema, "number") || allows(schema, "integer")
}

fn allows(schema: &Json, type_name: &str) -> bool {
    match &schema["type"] {
        Json::Array(types) => types.iter().any(|allowed| allowed == type_name),
        allowed => allowed == type_name,
    }
}
