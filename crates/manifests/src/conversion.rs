//! Turns a valid document into an object. Secrets' data and references become holes, which a deploy fills in.

use std::collections::BTreeMap;

use shipway_schema::manifest::{Hole, Manifests, Object, Piece};
use shipway_schema::{Json, Kind, OpId, Part, Secret, Span, Template};
use shipway_yaml::{Node, Value};

use crate::references::KINDS;
use crate::scalars::{decode_base64, is_text, typed};
use crate::validation::{Identity, SECRET_DATA};

/// The entry that a secret of this name was set aside from, if it is text of a Secret among manifests.
pub fn entry_of_secret(name: &str) -> Option<OpId> {
    let id = OpId::from(name);
    (id.kind() == Some(Kind::Manifests) && !id.is_entry()).then(|| id.entry_id())
}

/// One object as it is converted.
pub(crate) struct Conversion<'a> {
    id: &'a OpId,
    entry: &'a Manifests,
    identity: Identity<'a>,
    /// Stands in for every place in a file whose lines must not be shown.
    safe_span: Option<Span>,
    secrets: &'a mut BTreeMap<String, Option<Secret>>,
    /// The keys and indices that lead to the value that is being converted.
    path: Vec<String>,
    holes: BTreeMap<String, Hole>,
}

impl<'a> Conversion<'a> {
    pub fn new(
        id: &'a OpId,
        entry: &'a Manifests,
        identity: Identity<'a>,
        safe_span: Option<Span>,
        secrets: &'a mut BTreeMap<String, Option<Secret>>,
    ) -> Self {
        Self { id, entry, identity, safe_span, secrets, path: Vec::new(), holes: BTreeMap::new() }
    }

    pub fn into_object(mut self, node: &Node, origin: String) -> Object {
        let body = self.convert(node);
        Object { origin, body, holes: self.holes, phase: (0, 0), once: false }
    }

    fn convert(&mut self, node: &Node) -> Json {
        match &node.value {
            Value::Null { .. } => Json::Null,
            Value::List(items) => {
                items.iter().enumerate().map(|(index, item)| self.convert_child(index.to_string(), item)).collect()
            }
            Value::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.to_string(), self.convert_child(key.to_string(), value)))
                .collect(),
            Value::Scalar { text, bare } => {
                let is_typed = *bare && !is_text(self.identity.kind, &self.path);
                let is_secret = self.is_at_secret_data() && !text.is_empty();
                let has_references = self.entry.substitute && text.contains("${");
                if is_secret || has_references {
                    let pointer = self.pointer();
                    let pieces = self.pieces(text, node.span, &pointer);
                    self.holes.insert(pointer, Hole { pieces, is_typed });
                }
                if is_secret {
                    Json::Null
                } else if is_typed && !has_references {
                    typed(text)
                } else {
                    Json::from(&**text)
                }
            }
        }
    }

    fn convert_child(&mut self, step: String, child: &Node) -> Json {
        self.path.push(step);
        let converted = self.convert(child);
        self.path.pop();
        converted
    }

    fn is_at_secret_data(&self) -> bool {
        if !self.identity.is_secret() {
            return false;
        }
        let is_data = self.path.first().is_some_and(|key| SECRET_DATA.contains(&key.as_str()));
        // An exported Secret has a copy of its data in an annotation.
        let is_copy = self.path.last().is_some_and(|key| key.ends_with("last-applied-configuration"));
        is_data || is_copy
    }

    /// The path as a JSON pointer.
    fn pointer(&self) -> String {
        self.path.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
    }

    /// Cuts a scalar into its references and the text between them.
    fn pieces(&mut self, text: &str, span: Span, pointer: &str) -> Vec<Piece> {
        let span = self.safe_span.unwrap_or(span);
        let parsed = if self.entry.substitute { Template::parse(text, span) } else { Template::text(text, span) };
        let piece_of = |part: Part| {
            let mut template = Template::text("", span);
            template.push(part);
            Piece::Text(template)
        };

        let mut pieces = Vec::new();
        for (index, part) in parsed.parts().iter().enumerate() {
            let plain = match part {
                Part::Reference(reference) if KINDS.contains(&reference.path[0].as_str()) => {
                    pieces.push(piece_of(part.clone()));
                    continue;
                }
                Part::Reference(foreign) => foreign.to_string(),
                Part::Text(text) => text.clone(),
            };
            if self.is_at_secret_data() {
                let Identity { namespace, name, .. } = self.identity;
                let secret_name = format!("{}/{namespace}:{name}{pointer}#{index}", self.id);
                self.set_aside(&secret_name, plain);
                pieces.push(Piece::Secret(secret_name));
            } else {
                pieces.push(piece_of(Part::Text(plain)));
            }
        }
        pieces
    }

    fn set_aside(&mut self, name: &str, text: String) {
        // A container sees `data` decoded, so that form must be masked in its logs too.
        let is_base64 = self.path.first().is_some_and(|key| key == "data");
        if is_base64 && let Some(decoded) = decode_base64(&text) {
            self.secrets.insert(format!("{name} decoded"), Some(decoded.trim().into()));
        }
        self.secrets.insert(name.to_owned(), Some(text.into()));
    }
}
