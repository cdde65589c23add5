//! Whether a Kubernetes object is ready, by the rules of kstatus, and stricter where those are weak: a Job must
//! complete, a failed Pod fails, and a rollout is ready only when its new pods are.

mod kinds;
mod pod;

use serde_json::Value as Json;

pub use pod::{Crash, Trouble, trouble};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Ready,
    /// Not yet, and why.
    Pending(String),
    /// It will not be, and why.
    Failed(String),
}

pub fn verdict(object: &Json) -> Verdict {
    let observed = object["status"]["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Verdict::Pending("it is being deleted".into());
    }
    if observed.is_some_and(|(observed, generation)| observed < generation) {
        return Verdict::Pending("its controller has not seen the change".into());
    }
    kinds::built_in(object).unwrap_or_else(|| by_conditions(object))
}

fn by_conditions(object: &Json) -> Verdict {
    let all = object["status"]["conditions"].as_array().into_iter().flatten();
    let is_stale = |condition: &&Json| {
        condition["observedGeneration"]
            .as_i64()
            .zip(object["metadata"]["generation"].as_i64())
            .is_some_and(|(seen, now)| seen < now)
    };
    if all.filter(is_stale).any(|condition| ["Ready", "Stalled"].iter().any(|name| condition["type"] == *name)) {
        return Verdict::Pending("its controller has not seen the change".into());
    }
    if let Some(stalled) = condition(object, "Stalled", "True") {
        return Verdict::Failed(stalled);
    }
    let unready = ["False", "Unknown"].into_iter().find_map(|status| condition(object, "Ready", status));
    unready.or_else(|| condition(object, "Reconciling", "True")).map_or(Verdict::Ready, Verdict::Pending)
}

/// What a condition says, if it has this status.
fn condition(object: &Json, name: &str, status: &str) -> Option<String> {
    let all = object["status"]["conditions"].as_array()?;
    all.iter().find(|condition| condition["type"] == name && condition["status"] == status).map(explain)
}

/// The reason and the message of a condition, an event or a container's state.
pub fn explain(said: &Json) -> String {
    let parts: Vec<_> = ["reason", "message"]
        .iter()
        .filter_map(|key| said[key].as_str())
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() { "no reason given".into() } else { parts.join(": ") }
}

/// Each condition that is not `True`, as a line.
pub fn unmet_conditions(object: &Json) -> Vec<String> {
    let unmet = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|condition| condition["status"] != "True");
    let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
    unmet
        .map(|condition| format!("{}={} {}", text(&condition["type"]), text(&condition["status"]), explain(condition)))
        .collect()
}

#[cfg(test)]
mod tests;
