//! What a program has registered, as a document that is read beside the stack file.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use shipway_schema::{Json, Name};

const KINDS: [&str; 11] = [
    "secrets",
    "volumes",
    "resources",
    "jobs",
    "services",
    "manifests",
    "ops",
    "packages",
    "outputs",
    "classes",
    "providers",
];
/// A shorter one turns up in other text by chance.
const SHORTEST_SECRET: usize = 8;
const MOST_BYTES: usize = 16 << 20;

#[derive(Clone, Default)]
pub struct Registered {
    /// Each spec as one line, by its kind and its name.
    entries: BTreeMap<(String, String), String>,
    /// What the stack file has, as `KIND.NAME`.
    taken: BTreeSet<String>,
    bytes: usize,
    /// The secrets that the program was told, each with what it awaited.
    told: Vec<(String, String)>,
}

impl Registered {
    /// `file` is the stack file, as JSON.
    pub(crate) fn beside(file: &Json) -> Self {
        let names = KINDS.iter().flat_map(|kind| {
            file[kind].as_object().into_iter().flatten().map(move |(name, _)| format!("{kind}.{name}"))
        });
        Self { taken: names.collect(), ..Self::default() }
    }

    /// Gives the entry's ID, or why it is refused.
    pub fn add(&mut self, kind: &str, name: &str, spec: &Json) -> Result<String, String> {
        let (id, line) = (format!("{kind}.{name}"), self.concealed(spec).to_string());
        self.bytes += line.len() + id.len();
        match () {
            () if !KINDS.contains(&kind) => {
                Err(format!("there is no kind {kind:?}; choose from: {}", KINDS.join(", ")))
            }
            () if KINDS[..8].contains(&kind)
                && let Err(why) = name.parse::<Name>() =>
            {
                Err(format!("{name:?} cannot be a name: {why}"))
            }
            () if spec.is_null() => Err(format!("{id} has no spec")),
            () if self.taken.contains(&id) => Err(format!("{id} is in the stack file already")),
            () if self.bytes > MOST_BYTES => Err(format!("a program registers at most {} MiB", MOST_BYTES >> 20)),
            () => match self.entries.entry((kind.to_owned(), name.to_owned())) {
                Entry::Occupied(_) => Err(format!("{id} is registered already")),
                Entry::Vacant(slot) => {
                    slot.insert(line);
                    Ok(id)
                }
            },
        }
    }

    /// From now on, `secret` in what is registered stands for the reference that gave it, so it stays a secret.
    pub(crate) fn conceal(&mut self, secret: String, awaited: String) {
        if secret.len() >= SHORTEST_SECRET {
            self.told.push((secret, awaited));
            self.told.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
        }
    }

    fn concealed(&self, spec: &Json) -> Json {
        match spec {
            Json::String(text) => {
                self.told.iter().fold(text.clone(), |text, (secret, awaited)| text.replace(secret, awaited)).into()
            }
            Json::Array(items) => items.iter().map(|item| self.concealed(item)).collect(),
            Json::Object(fields) => {
                let is_a_name = |key: &str| ["image", "class", "provider", "requires", "uses", "inputs"].contains(&key);
                fields
                    .iter()
                    .map(|(key, field)| (key, if is_a_name(key) { field.clone() } else { self.concealed(field) }))
                    .collect()
            }
            other => other.clone(),
        }
    }

    /// Whether the stack file has the entry `KIND.NAME`.
    pub fn is_in_the_file(&self, id: &str) -> bool {
        self.taken.contains(id)
    }

    pub fn remove(&mut self, entry: &(String, String)) {
        self.entries.remove(entry);
    }

    /// The document, and the entry on each of its lines.
    pub fn document(&self) -> (String, Vec<Option<(String, String)>>) {
        let (mut text, mut lines, mut section) = (String::from("x-program:\n"), vec![None], "");
        for (entry @ (kind, name), spec) in &self.entries {
            if section != kind {
                text += &format!("{kind}:\n");
                lines.push(None);
                section = kind;
            }
            text += &format!("  {}: {spec}\n", Json::from(name.as_str()));
            lines.push(Some(entry.clone()));
        }
        (text, lines)
    }
}
