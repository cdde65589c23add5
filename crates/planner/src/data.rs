//! Values that a JSON Schema describes: a resource's `with`, and a target's block.

use std::collections::{BTreeMap, HashMap};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use shipway_schema::stack::{Blocks, Data};
use shipway_schema::{Expr, Json, Mistake, Problem, Span, TargetProfile};

use crate::lowering::Lowering;
use crate::scope::Scope;
use crate::value::Value;

/// Each schema, compiled once.
pub(crate) type Validators = HashMap<String, Option<Validator>>;

/// Data whose scalars have their types, and whose defaults are filled in.
#[derive(Clone)]
pub(crate) enum Typed {
    /// `is_file` if its schema has `format: file`.
    Scalar {
        value: Value,
        is_file: bool,
    },
    List(Vec<Typed>, Span),
    /// Each field with its key's place.
    Map(BTreeMap<String, (Span, Typed)>, Span),
}

impl Typed {
    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Scalar { .. })
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Self> {
        path.iter().try_fold(self, |typed, step| match typed {
            Self::Map(fields, _) => fields.get(step.as_ref()).map(|(_, field)| field),
            Self::List(items, _) => items.get(step.as_ref().parse::<usize>().ok()?),
            Self::Scalar { .. } => None,
        })
    }

    pub fn value(&self) -> Value {
        let (values, span): (Vec<_>, _) = match self {
            Self::Scalar { value, .. } => return value.clone(),
            Self::List(items, span) => (items.iter().map(Self::value).collect(), *span),
            Self::Map(fields, span) => (fields.values().map(|(_, field)| field.value()).collect(), *span),
        };
        let (secret, valid) = (values.iter().any(|value| value.secret), values.iter().all(|value| value.valid));
        let exprs = values.into_iter().map(|value| value.expr);
        let expr = match self {
            Self::Map(fields, _) => Expr::object(fields.keys().cloned().zip(exprs)),
            _ => Expr::list(exprs),
        };
        Value { expr, secret, valid, span }
    }

    /// Visits each scalar whose schema says that it is a file.
    pub fn each_file(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Self::Scalar { value, is_file: true } => visit(value),
            Self::Scalar { .. } => {}
            Self::List(items, _) => items.iter_mut().for_each(|item| item.each_file(visit)),
            Self::Map(fields, _) => fields.values_mut().for_each(|(_, field)| field.each_file(visit)),
        }
    }

    /// What to validate. A value that is not known yet is empty text, and what the schema says of it is ignored.
    fn sample(&self) -> Json {
        match self {
            Self::Scalar { value, .. } if self.is_known() => value.expr.as_json().clone(),
            Self::Scalar { .. } => "".into(),
            Self::List(items, _) => items.iter().map(Self::sample).collect(),
            Self::Map(fields, _) => fields.iter().map(|(key, (_, field))| (key.clone(), field.sample())).collect(),
        }
    }

    fn is_known(&self) -> bool {
        !matches!(self, Self::Scalar { value, .. } if value.expr.as_json().is_object())
    }

    /// Makes sure that nothing is made from a value that broke its schema.
    fn invalidate(&mut self, path: &[String]) {
        match (self, path) {
            (Self::Scalar { value, .. }, _) => value.valid = false,
            (Self::Map(fields, _), [key, rest @ ..]) => {
                fields.get_mut(key).into_iter().for_each(|(_, field)| field.invalidate(rest))
            }
            _ => {}
        }
    }
}

impl Lowering<'_> {
    /// The block for the target of this run. The blocks for the others are checked too.
    pub fn block(
        &mut self,
        scope: &Scope<'_>,
        blocks: &Blocks,
        place: &str,
        schema: fn(&TargetProfile) -> &Json,
    ) -> Option<Expr> {
        let mut chosen = None;
        for (target, data) in blocks {
            let Some(profile) = TargetProfile::find(self.inputs.targets, target) else { continue };
            let schema = schema(profile);
            self.check_trust_in_block(data, profile.capabilities.contained_keys);
            // A block for another target must not add to this one's runtime config.
            let mentions = scope.mentions.take();
            let value = self.checked(scope, data, schema, &format!("the {place}'s `{target}` block")).value();
            scope.mentions.replace(mentions);
            self.forbid_secrets(&value, &format!("a `{target}` block"));
            if *target == self.inputs.stack.environment.target.value {
                chosen = Some(value.expr);
            }
        }
        chosen
    }

    /// Types `data` by `schema`, and reports where it breaks it. `what` names the schema, and no other has that name.
    pub fn checked(&mut self, scope: &Scope<'_>, data: &Data, schema: &Json, what: &str) -> Typed {
        self.checked_as(scope, data, schema, what, what)
    }

    /// The same where problems call the data `what`, and `schema_name` is what names the schema.
    pub fn checked_as(
        &mut self,
        scope: &Scope<'_>,
        data: &Data,
        schema: &Json,
        schema_name: &str,
        what: &str,
    ) -> Typed {
        let mut typed = self.typed(scope, data, schema);
        let validator =
            self.validators.entry(schema_name.to_owned()).or_insert_with(|| jsonschema::validator_for(schema).ok());
        let sample = typed.sample();
        for error in validator.iter().flat_map(|validator| validator.iter_errors(&sample)) {
            let steps = error.instance_path().as_str().split('/').skip(1);
            let path: Vec<_> = steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
            if let Some(at) = typed.get(&path).filter(|at| at.is_known()) {
                self.out.problems.extend(describe(&error, at, &path, schema, what));
                typed.invalidate(&path);
            }
        }
        typed
    }

    fn typed(&mut self, scope: &Scope<'_>, data: &Data, schema: &Json) -> Typed {
        match data {
            Data::Null(span) => Typed::Scalar { value: Value::new(Expr::literal(Json::Null), *span), is_file: false },
            Data::Scalar { text, bare } => {
                let guess = *bare && text.as_text().is_some();
                coerced(self.value(scope, text), guess, schema)
            }
            Data::List(items, span) => {
                Typed::List(items.iter().map(|item| self.typed(scope, item, &schema["items"])).collect(), *span)
            }
            Data::Map(written, span) => {
                let mut fields = BTreeMap::new();
                for (key, data) in written {
                    let schema = schema["properties"].get(&key.value).unwrap_or(&schema["additionalProperties"]);
                    fields.insert(key.value.clone(), (key.span, self.typed(scope, data, schema)));
                }
                fields.retain(|_, (_, field)| !matches!(field, Typed::Scalar { value, .. } if value.valid && value.expr.is_absent()));
                for (key, schema) in schema["properties"].as_object().into_iter().flatten() {
                    if let Some(default) = schema.get("default") {
                        fields.entry(key.clone()).or_insert_with(|| (*span, from_default(default, schema, *span)));
                    }
                }
                Typed::Map(fields, *span)
            }
        }
    }
}

fn from_default(default: &Json, schema: &Json, span: Span) -> Typed {
    match default {
        Json::Array(items) => {
            Typed::List(items.iter().map(|item| from_default(item, &schema["items"], span)).collect(), span)
        }
        Json::Object(fields) => {
            let field = |(key, value): (&String, _)| {
                (key.clone(), (span, from_default(value, &schema["properties"][key], span)))
            };
            Typed::Map(fields.iter().map(field).collect(), span)
        }
        scalar => coerced(Value::new(Expr::literal(scalar.clone()), span), false, schema),
    }
}

/// Gives a scalar the type that its schema asks for. With no type there, `guess` says whether its spelling decides.
fn coerced(mut value: Value, guess: bool, schema: &Json) -> Typed {
    let allows = |name: &str| {
        schema["type"] == name || schema["type"].as_array().is_some_and(|types| types.contains(&name.into()))
    };
    if let Some(text) = value.expr.as_text() {
        let spelled = Data::typed(&text).filter(|typed| {
            guess
                && (schema["type"].is_null()
                    || if typed.is_boolean() { allows("boolean") } else { allows("number") || allows("integer") })
        });
        let asked = if allows("string") {
            Some(Json::from(&*text))
        } else {
            let number = || serde_json::from_str::<serde_json::Number>(&text).ok().map(Json::Number);
            let boolean = || text.parse::<bool>().ok().map(Json::Bool);
            (allows("integer") || allows("number"))
                .then(number)
                .flatten()
                .or_else(|| allows("boolean").then(boolean).flatten())
        };
        if let Some(typed) = spelled.or(asked) {
            value.expr = Expr::literal(typed);
        }
    }
    Typed::Scalar { value, is_file: schema["format"] == "file" }
}

fn describe(error: &ValidationError<'_>, at: &Typed, path: &[String], root: &Json, what: &str) -> Vec<Problem> {
    let schema = path.iter().fold(root, |schema, step| {
        schema["properties"].get(step).or_else(|| schema.get("items")).unwrap_or(&schema["additionalProperties"])
    });
    let known: Vec<_> = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key).collect();
    let span = at.value().span;
    match (error.kind(), at) {
        (ValidationErrorKind::AdditionalProperties { unexpected }, Typed::Map(fields, _)) => {
            let problem = |key: &String| {
                let span = fields.get(key).map_or(span, |(span, _)| *span);
                Problem::new(span, format!("{what} has no key {key:?}")).hint("remove it").suggest(key, &known)
            };
            unexpected.iter().map(problem).collect()
        }
        (ValidationErrorKind::Required { property }, _) => {
            vec![Problem::new(span, format!("{what} needs the key {property}")).hint("add it").of(Mistake::Incomplete)]
        }
        _ => {
            let hint = schema["description"].as_str().map_or_else(|| format!("its schema is {schema}"), str::to_owned);
            vec![Problem::new(span, format!("in {what}: {}", error.masked_with(path.join(".")))).hint(hint)]
        }
    }
}
