//! The object that one of the user's manifests comes to.

use data_encoding::BASE64;
use serde_json::json;
use shipway_schema::manifest::{ObjectSpec, group_and_kind};
use shipway_schema::{Json, reveal};

use super::patch::merge;
use crate::api::fields::text;

/// Nothing, and a line break in Base64.
const PLACEHOLDER_BUNDLES: [&str; 2] = ["", "Cg=="];

/// The object as written, without what only stands in for a value that the cluster fills in.
pub(crate) fn manifest(spec: &ObjectSpec) -> Json {
    let mut body = reveal(&spec.object).value;
    if group_and_kind(&body) == ("", "Secret") {
        encode_string_data(&mut body);
    }
    if !body["aggregationRule"].is_null() {
        merge(&mut body, &json!({ "rules": null }));
    }
    for hook in body.get_mut("webhooks").and_then(Json::as_array_mut).into_iter().flatten() {
        if PLACEHOLDER_BUNDLES.contains(&text(hook, "/clientConfig/caBundle")) {
            merge(hook, &json!({ "clientConfig": { "caBundle": null } }));
        }
    }
    body
}

/// The server does not track who set `stringData`, so a key that is dropped from it would stay.
fn encode_string_data(secret: &mut Json) {
    let plain = secret.as_object_mut().and_then(|fields| fields.remove("stringData")).unwrap_or_default();
    let encoded: Json = plain
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key, BASE64.encode(value.as_str().unwrap_or_default().as_bytes())))
        .collect();
    merge(secret, &json!({ "data": encoded }));
}
