//! What a program has registered, as a document that is read beside the stack file.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use shipway_schema::{Json, Name};

/// The kinds whose keys must be valid [`Name`]s.
const NAMED_KINDS: [&str; 8] = ["secrets", "volumes", "resources", "jobs", "services", "manifests", "ops", "packages"];
const OTHER_KINDS: [&str; 3] = ["outputs", "classes", "providers"];
/// Keys whose values name something. A secret that is the same text by chance is not replaced there.
const NAMING_KEYS: [&str; 6] = ["image", "class", "provider", "requires", "uses", "inputs"];

/// A shorter one turns up in other text by chance.
const MIN_SECRET_BYTES: usize = 8;
const MAX_BYTES: usize = 16 << 20;

fn kinds() -> impl Iterator<Item = &'static str> {
    NAMED_KINDS.into_iter().chain(OTHER_KINDS)
}

#[derive(Clone, Default)]
pub struct Registered {
    /// Each spec as one line, by its kind and its name.
    entries: BTreeMap<(String, String), String>,
    /// What the stack file has, as `KIND.NAME`.
    in_the_file: BTreeSet<String>,
    /// Of all that the program has tried to register.
    bytes: usize,
    /// The longest come first, since one secret may be a part of another.
    known_secrets: Vec<KnownSecret>,
}

/// A secret that the program was told.
#[derive(Clone)]
struct KnownSecret {
    text: String,
    /// What the program awaited to get it.
    reference: String,
}

impl Registered {
    /// `file` is the stack file, as JSON.
    pub(crate) fn beside(file: &Json) -> Self {
        let mut in_the_file = BTreeSet::new();
        for kind in kinds() {
            if let Some(section) = file[kind].as_object() {
                in_the_file.extend(section.keys().map(|name| format!("{kind}.{name}")));
            }
        }
        Self { in_the_file, ..Self::default() }
    }

    /// Gives the entry's ID, or why it is refused.
    pub fn add(&mut self, kind: &str, name: &str, spec: &Json) -> Result<String, String> {
        let id = format!("{kind}.{name}");
        let line = self.concealed(spec).to_string();
        self.bytes += line.len() + id.len();

        if !kinds().any(|known| known == kind) {
            let choices: Vec<_> = kinds().collect();
            return Err(format!("there is no kind {kind:?}; choose from: {}", choices.join(", ")));
        }
        if NAMED_KINDS.contains(&kind)
            && let Err(why) = name.parse::<Name>()
        {
            return Err(format!("{name:?} cannot be a name: {why}"));
        }
        if spec.is_null() {
            return Err(format!("{id} has no spec"));
        }
        if self.is_in_the_file(&id) {
            return Err(format!("{id} is in the stack file already"));
        }
        if self.bytes > MAX_BYTES {
            return Err(format!("a program registers at most {} MiB", MAX_BYTES >> 20));
        }
        match self.entries.entry((kind.to_owned(), name.to_owned())) {
            Entry::Occupied(_) => Err(format!("{id} is registered already")),
            Entry::Vacant(slot) => {
                slot.insert(line);
                Ok(id)
            }
        }
    }

    /// In what is registered after this, `secret` is replaced by the reference that gave it, so it stays a secret.
    pub(crate) fn conceal(&mut self, secret: String, reference: String) {
        if secret.len() >= MIN_SECRET_BYTES {
            self.known_secrets.push(KnownSecret { text: secret, reference });
            self.known_secrets.sort_by_key(|secret| Reverse(secret.text.len()));
        }
    }

    fn concealed(&self, spec: &Json) -> Json {
        match spec {
            Json::String(text) => {
                let mut text = text.clone();
                for secret in &self.known_secrets {
                    text = text.replace(&secret.text, &secret.reference);
                }
                text.into()
            }
            Json::Array(items) => items.iter().map(|item| self.concealed(item)).collect(),
            Json::Object(fields) => {
                let concealed = fields.iter().map(|(key, field)| {
                    let field = if NAMING_KEYS.contains(&key.as_str()) { field.clone() } else { self.concealed(field) };
                    (key, field)
                });
                concealed.collect()
            }
            other => other.clone(),
        }
    }

    /// Whether the stack file has the entry `KIND.NAME`.
    pub fn is_in_the_file(&self, id: &str) -> bool {
        self.in_the_file.contains(id)
    }

    /// `entry` is its kind and its name.
    pub fn remove(&mut self, entry: &(String, String)) {
        self.entries.remove(entry);
    }

    /// The document, and the kind and name of the entry on each of its lines.
    pub fn document(&self) -> (String, Vec<Option<(String, String)>>) {
        let mut text = String::from("x-program:\n");
        let mut entry_by_line = vec![None];
        let mut section = "";
        for (entry @ (kind, name), spec) in &self.entries {
            if section != kind {
                text += &format!("{kind}:\n");
                entry_by_line.push(None);
                section = kind;
            }
            text += &format!("  {}: {spec}\n", Json::from(name.as_str()));
            entry_by_line.push(Some(entry.clone()));
        }
        (text, entry_by_line)
    }
}
