//! Reads the fields of objects in JSON. A field that is missing reads as empty.

use shipway_schema::Json;

/// The text at a JSON pointer.
pub(crate) fn text<'a>(object: &'a Json, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Json::as_str).unwrap_or_default()
}

pub(crate) fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn kind(object: &Json) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

pub(crate) fn name(object: &Json) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) fn uid(object: &Json) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub(crate) fn namespace(object: &Json) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

/// As `KIND NAME`.
pub(crate) fn title(object: &Json) -> String {
    format!("{} {}", kind(object), name(object))
}

pub(crate) fn label_of<'a>(object: &'a Json, key: &str) -> &'a str {
    object["metadata"]["labels"][key].as_str().unwrap_or_default()
}

pub(crate) fn annotation_of<'a>(object: &'a Json, key: &str) -> &'a str {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

pub(crate) fn owner_references(object: &Json) -> &[Json] {
    items(&object["metadata"]["ownerReferences"])
}

pub(crate) fn managed_fields(object: &Json) -> &[Json] {
    items(&object["metadata"]["managedFields"])
}

pub(crate) fn is_terminating(object: &Json) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether its controller has seen its current spec.
pub(crate) fn is_observed(object: &Json) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// The spec in a workload's pod template.
pub(crate) fn pod_spec(workload: &Json) -> &Json {
    &workload["spec"]["template"]["spec"]
}

/// The claims that a pod's spec mounts.
pub(crate) fn claims_of(pod_spec: &Json) -> impl Iterator<Item = &str> {
    items(&pod_spec["volumes"]).iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// The name of a pod's first container.
pub(crate) fn main_container(pod: &Json) -> &str {
    text(pod, "/spec/containers/0/name")
}

/// Those of a pod's init containers come first.
pub(crate) fn container_statuses(pod: &Json) -> impl Iterator<Item = &Json> {
    items(&pod["status"]["initContainerStatuses"]).iter().chain(items(&pod["status"]["containerStatuses"]))
}

pub(crate) fn has_ended(pod: &Json) -> bool {
    matches!(text(pod, "/status/phase"), "Succeeded" | "Failed")
}
