//! What a change to a resource's spec means for the resource.

use shipway_exec::{Error, Result, Run};
use shipway_schema::spec::ProviderSpec;

use super::title;

/// The keys of the spec that make up the request of `ensure`, its step, and what the resource is built on.
const ENSURE_DEPENDS_ON: [&str; 7] = ["id", "with", "inputs", "instances", "ensure", "types", "declared"];
/// The keys whose changes a plan does not list.
const UNLISTED: [&str; 4] = ["immutable", "notes", "prepared", "name"];

/// `ensure` runs on a refresh, until it has succeeded, and when something that it depends on has changed.
pub(super) fn must_ensure(run: &Run<'_>) -> bool {
    if run.refreshes() || run.is_unfinished() {
        return true;
    }
    match run.record().and_then(|record| record.applied.as_ref()) {
        Some(last) => ENSURE_DEPENDS_ON.iter().any(|key| last.spec[key] != run.spec()[key]),
        None => true,
    }
}

/// The changes, as lines of a plan.
pub(super) fn describe(run: &Run<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for difference in run.differences() {
        let line = match &difference.path[..] {
            [key, ..] if UNLISTED.contains(&key.as_str()) => continue,
            [key, ..] if key == "ensure" || key == "delete" => format!("its {key} step changed"),
            [key, name] if key == "instances" => format!("{name} was made anew"),
            [key, ..] if key == "types" || key == "declared" => "its class or provider changed".to_owned(),
            _ => difference.to_string(),
        };
        lines.push(line);
    }
    if run.is_unfinished() {
        lines.push("its last run did not succeed".to_owned());
    }
    lines.dedup();
    lines
}

/// Another provider, input or immutable key would make a new, empty resource in the place of one with data.
pub(super) fn refuse_replacing(spec: &ProviderSpec, run: &Run<'_>) -> Result<()> {
    let Some(old) = run.recorded_spec::<ProviderSpec>() else { return Ok(()) };
    let Some(change) = replacing_change(&old, spec) else { return Ok(()) };
    Err(Error::refused(format!("{} exists, and cannot change {change}", title(spec)))
        .hint(format!("--replace {} makes a new, empty one, and keeps the old data", run.op().id.entry())))
}

fn replacing_change(old: &ProviderSpec, new: &ProviderSpec) -> Option<String> {
    if old.provider != new.provider {
        return Some(format!("its provider from {} to {}", old.provider, new.provider));
    }
    for (key, before) in &old.bindings {
        if let Some(after) = new.bindings.get(key)
            && after != before
        {
            return Some(format!("its input {key:?} from {before} to {after}"));
        }
    }
    for (key, before) in &old.immutable {
        if let Some(after) = new.immutable.get(key)
            && after.is_known()
            && after != before
        {
            return Some(format!("its {key} from {before} to {after}"));
        }
    }
    None
}
