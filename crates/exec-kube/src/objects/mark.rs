//! What an op remembers of each object that it has applied, to tell without a request that it is unchanged.
//!
//! A mark is a private output named `.KIND NAME`. [`shipway_exec::Private`] takes only names that are fixed at compile
//! time, so this file spells marks, and no other does.

use serde_json::json;
use shipway_schema::{Json, Output, Outputs};

use super::managers::own_fields_digest;

#[derive(Debug, PartialEq)]
pub(super) struct Mark {
    /// A digest of which fields Shipway managed.
    fields: String,
    /// As the stack wrote them, or null.
    pub replicas: Json,
}

impl Mark {
    /// `live` is what came of applying `body`.
    pub fn new(body: &Json, live: &Json) -> Self {
        Self { fields: own_fields_digest(live).short(16).to_owned(), replicas: body["spec"]["replicas"].clone() }
    }

    /// `title` is the object's `KIND NAME`.
    pub fn read(title: &str, outputs: Option<&Outputs>) -> Option<Self> {
        let stored = &outputs?.get(&format!(".{title}"))?.value;
        Some(Self { fields: stored[0].as_str().unwrap_or_default().to_owned(), replicas: stored[1].clone() })
    }

    pub fn output(&self, title: &str) -> (String, Output) {
        (format!(".{title}"), Output::plain(json!([self.fields, self.replicas])))
    }
}

/// The names of the objects that an op's outputs have marks of.
pub(super) fn marked_names(outputs: &Outputs) -> impl Iterator<Item = &str> {
    outputs.keys().filter_map(|key| {
        let (_kind, name) = key.strip_prefix('.')?.split_once(' ')?;
        Some(name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_keeps_its_stored_spelling() {
        let mark = Mark::new(&json!({ "spec": { "replicas": 2 } }), &json!({}));
        let outputs = Outputs::from([mark.output("Deployment web"), (".proven".into(), Output::plain(1))]);
        assert_eq!(outputs[".Deployment web"].value, json!(["74234e98afe7498f", 2]));
        assert_eq!(Mark::read("Deployment web", Some(&outputs)), Some(mark));
        assert_eq!(Vec::from_iter(marked_names(&outputs)), ["web"]);
    }
}
