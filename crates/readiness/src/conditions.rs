//! Reads the conditions in an object's status.

use serde_json::Value as Json;

/// A condition that is not `True`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnmetCondition {
    /// Its `type`, such as `PodScheduled`.
    pub name: String,
    pub status: String,
    pub explanation: String,
}

pub(crate) fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn conditions(object: &Json) -> impl Iterator<Item = &Json> {
    items(&object["status"]["conditions"])
}

/// The condition of this name, if it has this status.
pub(crate) fn condition<'a>(object: &'a Json, name: &str, status: &str) -> Option<&'a Json> {
    conditions(object).find(|condition| condition["type"] == name && condition["status"] == status)
}

/// The reason and the message of a condition, an event or a container's state.
pub fn explain(report: &Json) -> String {
    let parts: Vec<_> = ["reason", "message"]
        .iter()
        .filter_map(|key| report[key].as_str())
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() { "no reason given".into() } else { parts.join(": ") }
}

pub fn unmet_conditions(object: &Json) -> Vec<UnmetCondition> {
    let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
    conditions(object)
        .filter(|condition| condition["status"] != "True")
        .map(|condition| UnmetCondition {
            name: text(&condition["type"]),
            status: text(&condition["status"]),
            explanation: explain(condition),
        })
        .collect()
}
