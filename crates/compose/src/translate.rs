//! Turns a model into a stack file's document.

use crate::survey::Survey;
use std::collections::HashSet;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::json;
use shipway_schema::Capabilities;
use shipway_schema::{Json, Located, Name, Problem, Secret, Span, Template};
use shipway_yaml::{Node, Value};

use crate::variables::Variable;
use crate::{Model, fields, is_true, text};

pub struct Translation {
    pub stack: Json,
    /// The same, with its places in the Compose files.
    pub node: Node,
    /// The values of its secrets that come from variables.
    pub secrets: BTreeMap<String, Option<Secret>>,
    /// What does not carry over, and does no harm.
    pub notices: Vec<Problem>,
    /// Where a variable that is a secret elsewhere is filled in as plain text.
    pub exposures: Vec<Problem>,
}

pub(crate) struct Translator<'a> {
    pub model: &'a Model,
    pub survey: Survey,
    pub is_docker: bool,
    pub stack: Json,
    /// The Compose path of each of the stack's.
    pub origins: HashMap<String, String>,
    /// The stack's name for each of Compose's, and for each variable.
    names: HashMap<(&'static str, String), String>,
    taken: HashSet<(&'static str, String)>,
    secrets: BTreeMap<String, Option<Secret>>,
    problems: &'a mut Vec<Problem>,
    notices: Vec<Problem>,
}

/// Text in which nothing is a reference.
pub(crate) fn literal(text: &str) -> String {
    Template::text(text, Span::default()).to_string()
}

pub fn translate(model: &Model, target: &Capabilities, problems: &mut Vec<Problem>) -> Translation {
    let name = Name::closest(&model.name).or_else(|| Name::closest(&format!("app-{}", model.name)));
    let (origins, names, taken, secrets, notices) = Default::default();
    let mut translator = Translator {
        model,
        survey: Survey::of(model),
        taken,
        is_docker: target.takes_compose_keys,
        stack: json!({ "name": name }),
        origins,
        names,
        secrets,
        problems,
        notices,
    };
    translator.sections();
    fields(&model.root["services"]).for_each(|(name, service)| translator.service(name, service));
    let node = translator.node(&translator.stack, "", Span::default());
    let secret: HashSet<_> = translator.names.keys().filter_map(|(_, key)| Some(key.split_once('\n')?.1)).collect();
    let exposures = model.in_clear.iter().filter(|(_, name)| secret.contains(name.as_str())).map(|(span, name)| {
        let message =
            format!("{name} is a secret, and here it is plain text, which plans and whoever lists containers can see");
        Problem::new(*span, message)
            .hint(format!("put it in `environment`, and let a shell in the container read $${name}"))
    });
    Translation {
        exposures: exposures.collect(),
        stack: translator.stack,
        node,
        secrets: translator.secrets,
        notices: translator.notices,
    }
}

impl Translator<'_> {
    pub fn refuse(&mut self, path: &str, message: impl Into<String>, remedy: &str) {
        self.problems.push(Problem::new(self.model.span(path), message).hint(remedy));
    }

    pub fn notice(&mut self, path: &str, message: impl Into<String>) {
        self.notices.push(Problem::new(self.model.span(path), message));
    }

    /// Names each key of `value` that is not among `known`, so that none is dropped in silence.
    pub fn others(&mut self, path: &str, value: &Json, known: &[&str]) {
        for (key, _) in fields(value).filter(|(key, value)| !known.contains(&key.as_str()) && !value.is_null()) {
            self.notice(&format!("{path}/{key}"), format!("`{key}` is not carried over"));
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

    /// A path as the stack file would have it.
    pub fn relative(&self, path: &Json) -> String {
        let (path, mut above) =
            (Path::new(text(path)), self.model.folder.ancestors().take(3).zip(["./", "../", "../../"]));
        let near = above.find_map(|(folder, start)| {
            Some(format!("{start}{}", path.strip_prefix(folder).ok().filter(|_| folder.parent().is_some())?.display()))
        });
        near.unwrap_or_else(|| path.display().to_string())
    }

    /// Declares the secret for a variable, and gives its name.
    pub fn secret(&mut self, variable: &Variable) -> String {
        let file = variable.file.as_ref().map(|file| self.relative(&json!(file.to_string_lossy())));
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

    fn sections(&mut self) {
        let (root, project) = (&self.model.root, &self.model.name);
        let known = ["name", "version", "services", "volumes", "networks", "secrets", "configs"];
        for (key, _) in fields(root).filter(|(key, _)| !known.contains(&key.as_str())) {
            self.problems.push(
                Problem::new(self.model.span(key), format!("a Compose file has no key {key:?}")).suggest(key, known),
            );
        }
        for (written, volume) in fields(&root["volumes"]) {
            let path = format!("volumes/{written}");
            self.others(
                &path,
                volume,
                if self.is_docker { &["name", "external", "driver", "driver_opts"] } else { &["name", "external"] },
            );
            if is_external(volume) {
                continue;
            }
            if volume["name"].is_string() {
                self.notice(
                    &format!("{path}/name"),
                    "a new volume gets a name of Shipway's; one that others share is `external: true`",
                );
            }
            let name = self.name("volumes", written);
            let earlier = volume["name"].as_str().map_or_else(|| format!("{project}_{written}"), str::to_owned);
            self.stack["volumes"][&name] = if self.is_docker {
                tidy(
                    json!({ "docker": { "driver": volume["driver"], "driver_opts": volume["driver_opts"], "adopts": earlier, "compose_project": literal(project) } }),
                )
            } else {
                json!({})
            };
            self.origins.insert(format!("/volumes/{name}"), path);
        }
        for (written, network) in fields(&root["networks"]) {
            let is_usual = network["driver"].is_null() || network["driver"] == "bridge";
            let known = [
                &["external", "internal"][..],
                if is_usual { &["driver"] } else { &[] },
                if is_external(network) { &["name"] } else { &[] },
            ]
            .concat();
            self.others(&format!("networks/{written}"), network, &known);
        }
        if !self.is_docker && fields(&root["networks"]).any(|(name, _)| name != "default") {
            self.notice("networks", "on a cluster all services share one network; NetworkPolicies can keep them apart");
        }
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

pub(crate) fn is_external(entry: &Json) -> bool {
    is_true(&entry["external"]) || entry["external"].is_object()
}

/// Without what is not set, and without maps that are then empty.
pub(crate) fn tidy(value: Json) -> Json {
    let Json::Object(map) = value else { return value };
    map.into_iter()
        .map(|(key, value)| (key, tidy(value)))
        .filter(|(_, value)| !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty()))
        .collect()
}
