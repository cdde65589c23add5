//! The stack file's document as it is written, with the names and the secrets that it has so far.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;
use shipway_schema::{Json, Located, Name, Secret, Span};
use shipway_yaml::{Node, Value};

use crate::Model;
use crate::values::literal;
use crate::variables::Variable;

pub(crate) struct Draft<'a> {
    model: &'a Model,
    pub stack: Json,
    /// The Compose path of each of the stack's.
    pub origins: HashMap<String, String>,
    /// The values of its secrets that come from variables.
    pub secrets: BTreeMap<String, Option<Secret>>,
    /// The stack's name for each of Compose's, and for each variable.
    names: HashMap<(&'static str, String), String>,
    taken: HashSet<(&'static str, String)>,
}

impl<'a> Draft<'a> {
    pub fn new(model: &'a Model) -> Self {
        let name = Name::closest(&model.name).or_else(|| Name::closest(&format!("app-{}", model.name)));
        Self {
            model,
            stack: json!({ "name": name }),
            origins: HashMap::new(),
            secrets: BTreeMap::new(),
            names: HashMap::new(),
            taken: HashSet::new(),
        }
    }

    /// A valid name for one of Compose's, which no other of its kind has.
    pub fn name(&mut self, kind: &'static str, written: &str) -> String {
        let key = (kind, written.to_owned());
        if let Some(known) = self.names.get(&key) {
            return known.clone();
        }
        let bare = written.rsplit('\n').next().unwrap_or_default();
        let plain = Name::closest(bare)
            .filter(|_| bare.starts_with(char::is_alphabetic))
            .or_else(|| Name::closest(&format!("n-{bare}")));
        let is_free = |name: &String| {
            (name == written || self.model.root[kind].get(name).is_none())
                && !self.taken.contains(&(kind, name.clone()))
        };
        let candidates = plain.iter().flat_map(|plain| {
            [plain.to_string()].into_iter().chain((2..).map(|count: u32| plain.join(&count.to_string()).to_string()))
        });
        let name = candidates.into_iter().find(is_free).unwrap_or_default();
        self.taken.insert((kind, name.clone()));
        self.names.insert(key, name.clone());
        name
    }

    /// Declares the secret for a variable, and gives its name.
    pub fn secret(&mut self, variable: &Variable) -> String {
        let file = variable.file.as_ref().map(|file| self.model.relative(&json!(file.to_string_lossy())));
        let name = self.name("secrets", &format!("{}\n{}", file.as_deref().unwrap_or_default(), variable.name));
        self.stack["secrets"][&name] = file.map_or_else(
            || json!({ "env": variable.name }),
            |file| json!({ "file": literal(&file), "key": variable.name }),
        );
        self.secrets.insert(name.clone(), Some(variable.value.as_str().into()));
        name
    }

    /// A value of `environment`, with a reference for each part that came from outside the file.
    pub fn with_secrets(&mut self, value: &str) -> String {
        let model = self.model;
        model.marks.fill(value, literal, |variable| format!("${{secrets.{}}}", self.secret(variable)))
    }

    /// The names of the variables that have become secrets.
    pub fn secret_variables(&self) -> HashSet<&str> {
        self.names.keys().filter_map(|(_, key)| Some(key.split_once('\n')?.1)).collect()
    }

    /// The stack, with its places in the Compose files.
    pub fn to_node(&self) -> Node {
        self.node(&self.stack, "", Span::default())
    }

    fn node(&self, value: &Json, path: &str, above: Span) -> Node {
        let span = self.origins.get(path).map_or(above, |origin| self.model.span(origin));
        let value = match value {
            Json::Null => Value::Null { written: true },
            Json::Array(list) => Value::List(list.iter().map(|item| self.node(item, "-", span)).collect()),
            Json::Object(map) => Value::Map(
                map.iter()
                    .map(|(key, value)| {
                        let below = self.node(value, &format!("{path}/{key}"), span);
                        (Located { value: key.as_str().into(), span: below.span }, below)
                    })
                    .collect(),
            ),
            Json::String(text) => Value::Scalar { text: text.as_str().into(), bare: false },
            other => Value::Scalar { text: other.to_string().into(), bare: true },
        };
        Node { value, span }
    }
}
