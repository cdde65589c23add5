//! Data whose scalars have the types that a JSON Schema gives them, and whose defaults are filled in.

use std::collections::BTreeMap;

use shipway_schema::{Expr, Json, Span};

use super::value::Value;

#[derive(Clone)]
pub(crate) enum Typed {
    Scalar(Value, Format),
    List(Vec<Typed>, Span),
    Map(BTreeMap<String, Field>, Span),
}

/// What a scalar stands for, by its schema's `format`.
#[derive(Clone, Copy)]
pub(crate) enum Format {
    Plain,
    /// The path of a file in the stack's folder.
    File,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub key_span: Span,
    pub data: Typed,
}

impl Typed {
    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Scalar(..))
    }

    /// False for a scalar whose value only a deploy will tell.
    pub fn is_known(&self) -> bool {
        match self {
            Self::Scalar(value, _) => !value.expr.as_json().is_object(),
            Self::List(..) | Self::Map(..) => true,
        }
    }

    /// Whether it is a sound reference to something optional that is not set.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Scalar(value, _) if value.is_valid && value.expr.is_absent())
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Self> {
        path.iter().try_fold(self, |typed, step| match typed {
            Self::Map(fields, _) => fields.get(step.as_ref()).map(|field| &field.data),
            Self::List(items, _) => items.get(step.as_ref().parse::<usize>().ok()?),
            Self::Scalar(..) => None,
        })
    }

    /// All of it as one value.
    pub fn value(&self) -> Value {
        match self {
            Self::Scalar(value, _) => value.clone(),
            Self::List(items, span) => Value::joined(items.iter().map(Self::value).collect(), *span, Expr::list),
            Self::Map(fields, span) => {
                let values = fields.values().map(|field| field.data.value()).collect();
                Value::joined(values, *span, |exprs| Expr::object(fields.keys().cloned().zip(exprs)))
            }
        }
    }

    /// The scalars that are paths of files, in order.
    pub fn files_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Self::Scalar(value, Format::File) => vec![value],
            Self::Scalar(_, Format::Plain) => Vec::new(),
            Self::List(items, _) => items.iter_mut().flat_map(Self::files_mut).collect(),
            Self::Map(fields, _) => fields.values_mut().flat_map(|field| field.data.files_mut()).collect(),
        }
    }

    /// What to validate. Empty text stands in for a value that is not known yet.
    pub fn sample(&self) -> Json {
        match self {
            Self::Scalar(value, _) if self.is_known() => value.expr.as_json().clone(),
            Self::Scalar(..) => "".into(),
            Self::List(items, _) => items.iter().map(Self::sample).collect(),
            Self::Map(fields, _) => fields.iter().map(|(key, field)| (key.clone(), field.data.sample())).collect(),
        }
    }

    /// Makes sure that nothing is made from the scalar at `path`, which broke its schema.
    pub fn invalidate(&mut self, path: &[String]) {
        match (self, path) {
            (Self::Scalar(value, _), _) => value.is_valid = false,
            (Self::Map(fields, _), [key, rest @ ..]) => {
                if let Some(field) = fields.get_mut(key) {
                    field.data.invalidate(rest);
                }
            }
            _ => {}
        }
    }
}
