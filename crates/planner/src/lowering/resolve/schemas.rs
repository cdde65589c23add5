//! Holds free-form data against its JSON Schema: a resource's `with`, an op's `spec`, or a target's block.

use std::collections::HashMap;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use shipway_schema::stack::Data;
use shipway_schema::{Json, Mistake, Problem};

use super::coercion;
use super::resolver::Resolver;
use crate::lowering::base::typed::Typed;

/// A schema, and what to call the data that must fit it.
#[derive(Clone, Copy)]
pub(crate) struct Schema<'s> {
    pub json: &'s Json,
    /// The key of its compiled form. No other schema may have it.
    pub key: &'s str,
    /// What a problem calls the data.
    pub subject: &'s str,
}

impl<'s> Schema<'s> {
    /// For a subject that always has this one schema, and so can be its key.
    pub fn of(subject: &'s str, json: &'s Json) -> Self {
        Self { json, key: subject, subject }
    }

    /// The problems that an error comes to. `data` is what stands at `path`.
    fn explain(self, error: &ValidationError<'_>, data: &Typed, path: &[String]) -> Vec<Problem> {
        let subject = self.subject;
        let schema = self.part_at(path);
        let span = data.value().span;
        match (error.kind(), data) {
            (ValidationErrorKind::AdditionalProperties { unexpected }, Typed::Map(fields, _)) => {
                let known: Vec<_> = schema["properties"].as_object().into_iter().flat_map(|all| all.keys()).collect();
                let unknown_key = |key: &String| {
                    let span = fields.get(key).map_or(span, |field| field.key_span);
                    Problem::new(span, format!("{subject} has no key {key:?}")).hint("remove it").suggest(key, &known)
                };
                unexpected.iter().map(unknown_key).collect()
            }
            (ValidationErrorKind::Required { property }, _) => {
                let problem = Problem::new(span, format!("{subject} needs the key {property}"));
                vec![problem.hint("add it").of(Mistake::Incomplete)]
            }
            _ => {
                let hint = match schema["description"].as_str() {
                    Some(description) => description.to_owned(),
                    None => format!("its schema is {schema}"),
                };
                let message = format!("in {subject}: {}", error.masked_with(path.join(".")));
                vec![Problem::new(span, message).hint(hint)]
            }
        }
    }

    fn part_at(self, path: &[String]) -> &'s Json {
        path.iter().fold(self.json, |schema, step| {
            schema["properties"].get(step).or_else(|| schema.get("items")).unwrap_or(&schema["additionalProperties"])
        })
    }
}

/// Each schema, compiled once. One that does not compile is `None`, and is reported where it is written.
#[derive(Default)]
pub(crate) struct Validators(HashMap<String, Option<Validator>>);

impl Validators {
    /// Resolves `data`, types it by `schema`, and reports where it breaks it.
    pub fn check(&mut self, resolver: &mut Resolver<'_, '_>, data: &Data, schema: Schema<'_>) -> Typed {
        let mut typed = coercion::typed(resolver, data, schema.json);
        let compiled = self.0.entry(schema.key.to_owned());
        let Some(validator) = compiled.or_insert_with(|| jsonschema::validator_for(schema.json).ok()) else {
            return typed;
        };
        let sample = typed.sample();
        for error in validator.iter_errors(&sample) {
            let path = steps_of(error.instance_path().as_str());
            // The sample has only a stand-in for a value that is not known, so an error about that means nothing.
            let Some(wrong) = typed.get(&path).filter(|wrong| wrong.is_known()) else { continue };
            for problem in schema.explain(&error, wrong, &path) {
                resolver.report(problem);
            }
            typed.invalidate(&path);
        }
        typed
    }
}

/// The steps of a JSON Pointer.
fn steps_of(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}
