//! The `kube:` blocks, which patch the objects that Shipway makes.

use serde_json::json;
use shipway_schema::spec::ContainerSpec;
use shipway_schema::{Json, reveal};

pub(crate) fn object_schema() -> Json {
    let texts = json!({ "type": "object", "additionalProperties": { "type": ["string", "null"] } });
    let metadata = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": { "labels": texts, "annotations": texts },
    });
    let env = json!({ "items": { "properties": { "value": { "type": "string" } } } });
    json!({
        "type": "object",
        "description": "write fields of its spec, or metadata: and spec:",
        "properties": { "metadata": metadata, "nodeSelector": texts, "env": env, "spec": { "type": "object" } },
    })
}

pub(crate) fn container_schema() -> Json {
    let patch = object_schema();
    json!({
        "additionalProperties": false,
        "properties": { "workload": patch, "pod": patch, "container": patch, "service": patch },
    })
}

/// Maps merge key by key, and lists of named things name by name. Null deletes, and anything else replaces.
pub(crate) fn merge(base: &mut Json, over: &Json) {
    let are_named = |items: &[Json]| !items.is_empty() && items.iter().all(|item| item["name"].is_string());
    match (&mut *base, over) {
        (Json::Object(fields), Json::Object(changes)) => {
            for (key, change) in changes {
                if change.is_null() {
                    fields.remove(key);
                } else {
                    merge(fields.entry(key).or_insert(Json::Null), change);
                }
            }
        }
        (_, Json::Object(_)) => {
            *base = json!({});
            merge(base, over);
        }
        (Json::Array(items), Json::Array(changes)) if are_named(items) && are_named(changes) => {
            for change in changes {
                match items.iter_mut().find(|item| item["name"] == change["name"]) {
                    Some(item) => merge(item, change),
                    None => items.push(change.clone()),
                }
            }
        }
        _ => *base = over.clone(),
    }
}

/// Patches an object or a pod's template. Keys other than `metadata` and `spec` are fields of the spec.
pub(super) fn patch(object: &mut Json, patch: &Json) {
    for (key, value) in patch.as_object().into_iter().flatten() {
        let change = json!({ key: value });
        if ["metadata", "spec"].contains(&key.as_str()) {
            merge(object, &change)
        } else {
            merge(&mut object["spec"], &change)
        }
    }
}

/// One patch of a container's block: `workload`, `pod`, `container` or `service`.
pub(super) fn patch_for(container: &ContainerSpec, key: &str) -> Json {
    container.options.as_ref().map(|block| reveal(block).value[key].clone()).unwrap_or_default()
}

/// Whether a patch sets a field of the spec, in either of the ways to write that.
pub(super) fn sets_field(patch: &Json, key: &str) -> bool {
    !patch[key].is_null() || !patch["spec"][key].is_null()
}

/// Applies a container's own patch. It comes last, so that it can change anything.
pub(super) fn patched(mut container: Json, spec: &ContainerSpec) -> Json {
    let own = patch_for(spec, "container");
    if own.is_object() {
        merge(&mut container, &own);
    }
    container
}

/// Drops nulls and empty lists, at any depth.
pub(super) fn drop_unset(value: &mut Json) {
    match value {
        Json::Array(items) => {
            for item in items {
                drop_unset(item);
            }
        }
        Json::Object(fields) => {
            fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
            for field in fields.values_mut() {
                drop_unset(field);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_merge_by_name_and_null_deletes() {
        let mut pod =
            json!({ "spec": { "containers": [{ "name": "a", "image": "a", "args": ["x"] }], "priority": 1 } });
        let changes = json!({
            "containers": [{ "name": "a", "args": ["y"] }, { "name": "b" }],
            "priority": null,
            "metadata": { "labels": { "k": "v" } },
        });
        patch(&mut pod, &changes);
        let containers = json!([{ "name": "a", "image": "a", "args": ["y"] }, { "name": "b" }]);
        assert_eq!(pod, json!({ "metadata": { "labels": { "k": "v" } }, "spec": { "containers": containers } }));
    }
}
