//! A resource's outputs: those that its provider declares, and those that its `ensure` step gives.

use std::collections::BTreeMap;

use shipway_exec::{Error, Result, Run};
use shipway_schema::spec::{BaseType, ProviderSpec};
use shipway_schema::{Digest, Json, Output, Outputs, UNKNOWN, nearest, reveal};

use super::title;

/// The outputs that the provider declares, as far as they are known.
pub(super) fn declared(spec: &ProviderSpec) -> Result<Outputs> {
    let mut outputs = Outputs::new();
    for (name, written) in spec.outputs.iter().filter(|(_, written)| *written != UNKNOWN) {
        let Some(output_type) = spec.types.get(name) else { continue };
        let revealed = reveal(written);
        let Some(value) = output_type.base.parse(&revealed.expose()) else {
            let expected = output_type.base.as_str();
            return Err(Error::refused(format!("the output {name:?} of {} is not of type {expected}", title(spec))));
        };
        let secret = revealed.secret || output_type.base == BaseType::Secret;
        outputs.insert(name.clone(), Output { value, secret });
    }
    Ok(outputs)
}

/// Checks a step's outputs against the class. The error completes a sentence about the step.
pub(super) fn from_step(
    spec: &ProviderSpec,
    mut given: BTreeMap<String, Json>,
    run: &Run<'_>,
) -> Result<Outputs, String> {
    given.retain(|name, value| !value.is_null() && !spec.declared.contains(name));
    if let Some(name) = given.keys().find(|name| !spec.types.contains_key(*name)) {
        let suggestion = match nearest(name, spec.types.keys().map(String::as_str)) {
            Some(near) => format!("; did it mean {near:?}?"),
            None => String::new(),
        };
        return Err(format!("gave the output {name:?}, which the class {} does not have{suggestion}", spec.class));
    }

    let mut outputs = Outputs::new();
    for (name, output_type) in spec.types.iter().filter(|(name, _)| !spec.declared.contains(*name)) {
        let base = output_type.base;
        match given.remove(name) {
            Some(value) if has_type(&value, base) => {
                let secret = base == BaseType::Secret || value.as_str().is_some_and(|text| run.holds_secret(text));
                outputs.insert(name.clone(), Output { value, secret });
            }
            Some(_) => return Err(format!("gave an output {name:?} that is not of type {}", base.as_str())),
            None if output_type.optional => {}
            None => return Err(format!("did not give the output {name:?}")),
        }
    }
    Ok(outputs)
}

fn has_type(value: &Json, base: BaseType) -> bool {
    match base {
        // An environment variable cannot hold a NUL.
        BaseType::String | BaseType::Secret => value.as_str().is_some_and(|text| !text.contains('\0')),
        BaseType::Integer => value.is_i64() || value.is_u64(),
        BaseType::Boolean => value.is_boolean(),
    }
}

/// What the last `ensure` gave, as far as the class still has it.
pub(super) fn from_last_ensure(spec: &ProviderSpec, run: &Run<'_>) -> Outputs {
    if spec.ensure.is_none() {
        return Outputs::new();
    }
    let mut outputs = run.recorded_outputs().cloned().unwrap_or_default();
    outputs.retain(|name, _| spec.types.contains_key(name) && !spec.declared.contains(name));
    outputs
}

/// Changes when anything under the resource is made anew. `None` while one of those is not known.
pub(super) fn instance(spec: &ProviderSpec) -> Option<Output> {
    let mut parts = vec![spec.id.as_str()];
    for instance in spec.instances.values() {
        if !instance.is_known() {
            return None;
        }
        parts.push(instance.expose());
    }
    Some(Output::plain(Digest::of_parts(parts).short(16)))
}
