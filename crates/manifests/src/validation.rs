//! Checks that a document is a Kubernetes object.

use shipway_schema::Problem;
use shipway_schema::manifest::Manifests;
use shipway_yaml::{Node, Value};

use crate::references;
use crate::scalars::decode_base64;

/// The keys under which a Secret has its data.
pub(crate) const SECRET_DATA: [&str; 2] = ["data", "stringData"];

/// What tells one object from another.
#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    /// Empty if the object names none.
    pub namespace: &'a str,
}

impl Identity<'_> {
    pub fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }

    /// Its parts become segments of a URL, where a slash, an escape or `..` would address another object.
    fn fits_in_url(&self) -> bool {
        let is_segment = |text: &str| !text.contains(['/', '%']) && text != "." && text != "..";
        is_segment(self.name)
            && is_segment(self.namespace)
            && is_segment(self.kind)
            && self.api_version.split('/').count() <= 2
            && self.api_version.split('/').all(is_segment)
    }
}

/// `origin` is what messages call the object.
pub(crate) fn validate<'a>(object: &'a Node, origin: &str, entry: &Manifests) -> Result<Identity<'a>, Box<Problem>> {
    let refuse =
        |what: &str, hint: &str| Box::new(Problem::new(object.span, format!("{origin} has {what}")).hint(hint));
    let required = |found: Option<&'a Node>, key: &str| match found.and_then(Node::text) {
        Some(text) if !text.is_empty() => Ok(text),
        _ => Err(refuse(
            &format!("no `{key}`"),
            "each document is a Kubernetes object, with apiVersion, kind and metadata.name",
        )),
    };
    let metadata = |key: &str| object.get("metadata")?.get(key);

    let identity = Identity {
        api_version: required(object.get("apiVersion"), "apiVersion")?,
        kind: required(object.get("kind"), "kind")?,
        name: required(metadata("name"), "metadata.name")?,
        namespace: metadata("namespace").and_then(Node::text).unwrap_or_default(),
    };
    if !identity.fits_in_url() {
        return Err(refuse("a name, namespace, kind or apiVersion that cannot be one", "remove the / or % from it"));
    }
    let maps = [object.get("metadata"), object.get("spec"), metadata("labels"), metadata("annotations")];
    if !maps.into_iter().flatten().all(is_map) {
        return Err(refuse(
            "a metadata, spec, labels or annotations that is not a map",
            "write one key: value on each line",
        ));
    }
    if identity.is_secret() && !SECRET_DATA.iter().filter_map(|key| object.get(key)).all(is_map_of_text) {
        return Err(refuse("data that is not a map of text", "put quotes around a value that starts with { or ["));
    }
    let base64_key = if identity.is_secret() { "data" } else { "binaryData" };
    if entry.substitute
        && let Some(reference) = object.get(base64_key).and_then(encoded_reference)
    {
        let Identity { kind, name, .. } = identity;
        return Err(refuse(
            &format!("{reference} in base64, so the {kind} {name} would hold that text and not the value"),
            "put the value in a Secret of your own, under `stringData`, and have the chart or the overlay use that",
        ));
    }
    Ok(identity)
}

fn is_map(node: &Node) -> bool {
    matches!(node.value, Value::Map(_))
}

fn is_map_of_text(node: &Node) -> bool {
    is_map(node) && node.entries().iter().all(|(_, value)| !matches!(value.value, Value::Map(_) | Value::List(_)))
}

/// The first reference in a map of base64 values.
fn encoded_reference(data: &Node) -> Option<String> {
    let mut texts = data.entries().iter().filter_map(|(_, value)| decode_base64(value.text()?));
    texts.find_map(|text| references::find(&text).map(str::to_owned))
}
