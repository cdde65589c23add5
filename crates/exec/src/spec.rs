//! Reads an op's resolved spec as its executor's type.

use serde::de::DeserializeOwned;
use serde_path_to_error::{Path, Segment};
use shipway_schema::{Json, Resolved, UNKNOWN};

use crate::{Error, Reason, Result, Run};

/// The error names the op and the field.
pub(crate) fn read_spec<S: DeserializeOwned>(run: &Run<'_>) -> Result<S> {
    // Tracking the path costs a copy of each key, so only a spec that is wrong pays for it.
    S::deserialize(run.spec()).or_else(|_| {
        serde_path_to_error::deserialize(run.spec()).map_err(|error| refusal(error.path(), error.inner(), run))
    })
}

fn refusal(path: &Path, cause: &serde_json::Error, run: &Run<'_>) -> Error {
    let op = run.op();
    let field = if path.iter().next().is_some() { format!("spec.{path}") } else { "its spec".to_owned() };
    let refuse = |why: &dyn std::fmt::Display| Error::refused(format!("{} ({}): {field} {why}", op.id, op.op_type));
    match value_at(run.spec(), path) {
        Some(value) if Resolved::hidden(value).is_some() => refuse(&"cannot take a secret")
            .hint("give it a plain value; an executor takes secrets in fields of the type `Text`"),
        Some(value) if value == UNKNOWN => refuse(&"is not known until the deploy").because(Reason::NotDeployedYet),
        _ => refuse(&format_args!("is wrong: {cause}")),
    }
}

fn value_at<'a>(spec: &'a Json, path: &Path) -> Option<&'a Json> {
    path.iter().try_fold(spec, |value, segment| match segment {
        Segment::Seq { index } => value.get(index),
        Segment::Map { key } => value.get(key),
        Segment::Enum { variant } => value.get(variant),
        Segment::Unknown => None,
    })
}
