//! Reads the files of a project into one model.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::json;
use shipway_dotenv::interpolate;
use shipway_schema::{Json, Problem, Sources, Span};
use shipway_yaml::{Node, Value};

use crate::forms::{absolute, as_list, long_form};
use crate::limits::LIMITS;
use crate::merge::{CLEARED, TAGS, clear, merge};
use crate::variables::{Marks, PROJECT_NAME, Scope, Variable, read_file, read_raw_file};
use crate::{fields, is_true, items, project, text};

const MOST_READS: usize = 1000;
const SECTIONS: [&str; 5] = ["services", "volumes", "networks", "secrets", "configs"];

pub struct Model {
    /// Compose's name for the project.
    pub name: String,
    pub folder: PathBuf,
    /// All that were read.
    pub files: Vec<PathBuf>,
    pub(crate) root: Json,
    pub(crate) scope: Scope,
    pub(crate) marks: Marks,
    /// The variables that were filled into commands, checks, labels and arguments, and where.
    pub(crate) in_clear: Vec<(Span, String)>,
    /// Where each key was written last, by its path, such as `services/web/ports`.
    spans: HashMap<String, Span>,
}

impl Model {
    /// The place of a key, or of the nearest one above it.
    pub(crate) fn span(&self, path: &str) -> Span {
        std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0))
            .find_map(|path| self.spans.get(path))
            .copied()
            .unwrap_or_default()
    }

    /// A path as the stack file would have it.
    pub(crate) fn relative(&self, path: &Json) -> String {
        let (path, mut above) = (Path::new(text(path)), self.folder.ancestors().take(3).zip(["./", "../", "../../"]));
        let near = above.find_map(|(folder, start)| {
            Some(format!("{start}{}", path.strip_prefix(folder).ok().filter(|_| folder.parent().is_some())?.display()))
        });
        near.unwrap_or_else(|| path.display().to_string())
    }

    /// The model with all values in it, secrets too.
    pub fn revealed(&self) -> Json {
        let mut root = self.root.clone();
        let services = root["services"].as_object_mut().into_iter().flat_map(|services| services.values_mut());
        for value in services
            .filter_map(|service| service.get_mut("environment")?.as_object_mut())
            .flat_map(|all| all.values_mut())
            .filter(|value| value.is_string())
        {
            *value = self.marks.reveal(text(value)).into();
        }
        let configs =
            root.get_mut("configs").and_then(Json::as_object_mut).into_iter().flat_map(|configs| configs.values_mut());
        configs
            .filter_map(|config| config.get_mut("content"))
            .for_each(|content| *content = self.marks.reveal(text(content)).into());
        root
    }
}

struct Loader<'a> {
    model: Model,
    sources: &'a mut Sources,
    problems: &'a mut Vec<Problem>,
    reads: usize,
    /// Of all text, once it is interpolated.
    bytes: usize,
    /// The files that services of the project extend.
    bases: HashMap<PathBuf, Rc<Json>>,
    /// The paths of the keys with a tag, in the document that is being read.
    cleared: Vec<String>,
}

/// Reads `files`, each over the ones before. `shell` has the environment's variables.
pub fn read(
    files: &[PathBuf],
    profiles: &[String],
    shell: impl IntoIterator<Item = (String, String)>,
    sources: &mut Sources,
    problems: &mut Vec<Problem>,
) -> Model {
    let here = std::env::current_dir().unwrap_or_default();
    let folder =
        absolute(&here, &files.first().map(|first| first.with_file_name("")).unwrap_or_default().to_string_lossy());
    let model = Model {
        name: String::new(),
        folder: folder.clone(),
        files: Vec::new(),
        root: Json::Null,
        scope: Scope::new(),
        marks: Marks::default(),
        in_clear: Vec::new(),
        spans: HashMap::new(),
    };
    let mut loader =
        Loader { model, sources, problems, reads: 0, bytes: 0, bases: HashMap::new(), cleared: Vec::new() };
    let shell = shell.into_iter().map(|(name, value)| (name.clone(), Variable { name, value, file: None })).collect();
    let mut scope = loader.scope(shell, &folder, &[]);
    loader.model.name = project::name(files, &folder, &scope);
    scope.insert(
        PROJECT_NAME.into(),
        Variable { name: PROJECT_NAME.into(), value: loader.model.name.clone(), file: None },
    );
    let mut root = loader.project(files, &folder, &scope);

    let setting =
        |name: &str| scope.get(name).map(|variable| variable.value.as_str()).filter(|value| !value.is_empty());
    let active: Vec<_> = if profiles.is_empty() {
        setting("COMPOSE_PROFILES").unwrap_or_default().split(',').map(str::trim).collect()
    } else {
        profiles.iter().map(String::as_str).collect()
    };
    let is_active = |service: &Json| {
        items(&service["profiles"]).is_empty()
            || items(&service["profiles"])
                .iter()
                .any(|profile| active.contains(&text(profile)) || active.contains(&"*"))
    };
    root["services"].as_object_mut().into_iter().for_each(|services| services.retain(|_, service| is_active(service)));
    if loader.bytes > LIMITS.text_bytes {
        loader.report::<()>(
            "",
            format!("the variables that are filled in come to more than {} MiB", LIMITS.text_bytes >> 20),
        );
    }
    // Deploying it would remove every service.
    if fields(&root["services"]).next().is_none() && loader.problems.is_empty() {
        let problem = Problem::new(loader.model.span("services"), "the Compose file has no service to run");
        loader.problems.push(problem.hint("add one, or turn a profile on with --profile"));
    }
    Model { root, scope, ..loader.model }
}

impl Loader<'_> {
    fn report<T: Default>(&mut self, path: &str, message: String) -> T {
        self.problems.push(Problem::new(self.model.span(path), message));
        T::default()
    }

    /// `outer` over the variables of `files`, or else of the folder's `.env`.
    fn scope(&mut self, outer: Scope, folder: &Path, files: &[PathBuf]) -> Scope {
        let usual = [folder.join(".env")];
        self.model.files.extend(usual.clone());
        let mut scope = Scope::new();
        for file in if files.is_empty() && usual[0].is_file() { &usual } else { files } {
            scope.extend(
                read_file(file, &outer)
                    .unwrap_or_else(|why| self.report("", why))
                    .into_iter()
                    .map(|variable| (variable.name.clone(), variable)),
            );
        }
        scope.into_iter().chain(outer).collect()
    }

    fn project(&mut self, files: &[PathBuf], folder: &Path, scope: &Scope) -> Json {
        let (mut root, mut included) = (json!({ "services": {} }), Vec::new());
        for file in files {
            self.bases.clear();
            let document = self.file(file, folder, scope);
            included.extend(
                items(&document["include"]).iter().map(|entry| self.include(entry, folder, scope)).collect::<Vec<_>>(),
            );
            clear(&mut root, "", &document);
            merge("", &mut root, &document);
        }
        for (name, service) in root["services"].as_object_mut().into_iter().flatten() {
            self.finish(name, service, folder, scope);
        }
        for (section, (name, entry)) in included.iter().flat_map(|other| {
            SECTIONS.into_iter().flat_map(|section| fields(&other[section]).map(move |entry| (section, entry)))
        }) {
            if root[section].get(name).is_some_and(|own| own != entry) {
                self.report::<()>(&format!("{section}/{name}"), format!("an included file has {section}.{name} too"));
            }
            root[section][name] = entry.clone();
        }
        root.as_object_mut().into_iter().for_each(|root| root.retain(|key, _| key != "include" && key != CLEARED));
        root
    }

    fn include(&mut self, entry: &Json, folder: &Path, scope: &Scope) -> Json {
        let paths = |written: &Json| {
            as_list(written).iter().filter_map(Json::as_str).map(|path| absolute(folder, path)).collect::<Vec<_>>()
        };
        let files = paths(if entry.is_object() { &entry["path"] } else { entry });
        let Some(own) = paths(&entry["project_directory"]).pop().or_else(|| Some(files.first()?.parent()?.into()))
        else {
            return self.report("include", "an include needs a path".into());
        };
        let scope = self.scope(scope.clone(), &own, &paths(&entry["env_file"]));
        self.project(&files, &own, &scope)
    }

    /// One file, with each service merged over the one that it extends.
    fn file(&mut self, path: &Path, folder: &Path, scope: &Scope) -> Json {
        let mut root = self.parse(path, folder, scope);
        let extended: Json =
            fields(&root["services"]).map(|(name, _)| (name, self.extended(&root, name, path, scope, 0))).collect();
        root["services"] = extended;
        root
    }

    fn extended(&mut self, root: &Json, name: &str, file: &Path, scope: &Scope, depth: usize) -> Json {
        let (mut service, place) = (root["services"][name].clone(), format!("services/{name}/extends"));
        let Some(from) = service.as_object_mut().and_then(|keys| keys.remove("extends")).filter(|from| !from.is_null())
        else {
            return service;
        };
        let other = from["file"]
            .as_str()
            .map(|written| absolute(&std::path::absolute(file).unwrap_or_default().with_file_name(""), written));
        let parsed = other.as_ref().map(|other| {
            let base = self
                .bases
                .get(other)
                .cloned()
                .unwrap_or_else(|| Rc::new(self.parse(other, &other.with_file_name(""), scope)));
            self.bases.insert(other.clone(), Rc::clone(&base));
            base
        });
        let own = root;
        let (root, parent) = (parsed.as_deref().unwrap_or(root), text(&from["service"]));
        if depth > 32 || !root["services"][parent].is_object() {
            self.report::<()>(
                &place,
                format!("the service {parent:?} cannot be extended: it is not there, or extends itself"),
            );
            return service;
        }
        let mut base = self.extended(root, parent, other.as_deref().unwrap_or(file), scope, depth + 1);
        clear(&mut base, &format!("services/{name}/"), own);
        merge("", &mut base, &service);
        base
    }

    /// One file, interpolated and in its long forms.
    fn parse(&mut self, path: &Path, folder: &Path, scope: &Scope) -> Json {
        let mut root = json!({ "services": {} });
        self.reads += 1;
        self.model.files.push(path.into());
        let read = match shipway_stackfile::read_text(path, shipway_stackfile::MOST_BYTES) {
            Ok(_) if self.reads > MOST_READS || self.model.files.iter().filter(|file| *file == path).count() > 100 => {
                Err("files include or extend each other without end".to_owned())
            }
            read => read.map_err(|error| format!("cannot read {}: {error}", path.display())),
        };
        let content = read.unwrap_or_else(|why| self.report("include", why));
        let content = content.trim_start_matches('\u{feff}');
        let source = self.sources.add(path.display().to_string(), content);
        for document in shipway_yaml::parse_with_tags(content, source, LIMITS, &TAGS, self.problems).unwrap_or_default()
        {
            let mut document = self.convert(&document, "", scope);
            let is_map = |value: &Json| value.is_object() || value.is_null();
            if !document.is_object()
                || !SECTIONS.iter().all(|section| {
                    is_map(&document[section]) && fields(&document[section]).all(|(_, entry)| is_map(entry))
                })
            {
                let wrong = SECTIONS.iter().find(|section| {
                    !is_map(&document[section]) || !fields(&document[section]).all(|(_, entry)| is_map(entry))
                });
                self.report::<()>(
                    wrong.unwrap_or(&""),
                    format!("in {}, the file, its sections and their entries are maps", path.display()),
                );
                continue;
            }
            for (name, keys) in document["services"].as_object_mut().into_iter().flatten() {
                for (key, value) in keys.as_object_mut().into_iter().flatten() {
                    *value = long_form(key, value, folder)
                        .and_then(|long| crate::shapes::check(key, &long).map(|()| long))
                        .unwrap_or_else(|why| {
                            self.report(&format!("services/{name}/{key}"), format!("in `{key}`: {why}"))
                        });
                }
            }
            for section in ["secrets", "configs"] {
                for file in document[section]
                    .as_object_mut()
                    .into_iter()
                    .flat_map(|all| all.values_mut())
                    .filter_map(|entry| entry.get_mut("file"))
                {
                    *file = json!(absolute(folder, text(file)).to_string_lossy());
                }
            }
            document[CLEARED] = std::mem::take(&mut self.cleared).into();
            clear(&mut root, "", &document);
            merge("", &mut root, &document);
        }
        root
    }

    fn convert(&mut self, node: &Node, path: &str, scope: &Scope) -> Json {
        match &node.value {
            Value::Null { .. } => Json::Null,
            Value::List(list) => list.iter().map(|item| self.convert(item, path, scope)).collect(),
            Value::Map(entries) => {
                // Among names, an `x-` key is a name as any other.
                let has_names = ["/environment", "/labels", "/args", "/options"].iter().any(|end| path.ends_with(end))
                    || SECTIONS.contains(&path);
                let kept =
                    entries.iter().filter(|(key, _)| has_names || !key.starts_with("x-")).filter_map(|(key, value)| {
                        let below = if path.is_empty() { key.to_string() } else { format!("{path}/{}", key.value) };
                        self.model.spans.insert(below.clone(), key.span);
                        let value = match value.entries() {
                            [(tag, inner)] if TAGS.contains(&&***tag) => {
                                self.cleared.push(below.clone());
                                Some(inner).filter(|_| &***tag == TAGS[1])?
                            }
                            _ => value,
                        };
                        Some((key.to_string(), self.convert(value, &below, scope)))
                    });
                kept.collect()
            }
            Value::Scalar { text, .. } if text.contains('\0') => {
                self.report(path, "text cannot hold a NUL character".into())
            }
            Value::Scalar { text, .. } => {
                let steps: Vec<_> = path.split('/').collect();
                let is_secret = matches!(steps[..], ["services", _, "environment", ..] | ["configs", _, "content"]);
                let is_shown = matches!(
                    steps[..],
                    ["services", _, "command" | "entrypoint" | "healthcheck" | "labels" | "logging", ..]
                        | ["services", _, "build", "args", ..]
                );
                let Model { marks, in_clear, .. } = &mut self.model;
                let filled = interpolate(text, &mut |name| {
                    let variable = scope.get(name).filter(|_| self.bytes <= LIMITS.text_bytes)?;
                    self.bytes += variable.value.len();
                    in_clear.extend(is_shown.then(|| (node.span, name.to_owned())));
                    Some(if is_secret { marks.mark(variable) } else { variable.value.clone() })
                });
                filled
                    .unwrap_or_else(|why| {
                        self.problems.push(Problem::new(node.span, why));
                        String::new()
                    })
                    .into()
            }
        }
    }

    /// Fills in what depends on the whole merged service.
    fn finish(&mut self, name: &str, service: &mut Json, folder: &Path, scope: &Scope) {
        if service.is_null() {
            *service = json!({});
        }
        let (mut environment, mut known) = (serde_json::Map::new(), scope.clone());
        for file in items(&service["env_file"])
            .iter()
            .filter(|file| is_true(&file["required"]) || Path::new(text(&file["path"])).exists())
        {
            self.model.files.push(text(&file["path"]).into());
            let path = Path::new(text(&file["path"]));
            let read = if file["format"] == "raw" { read_raw_file(path) } else { read_file(path, &known) };
            for variable in read.unwrap_or_else(|why| self.report(&format!("services/{name}/env_file"), why)) {
                environment.insert(variable.name.clone(), self.model.marks.mark(&variable).into());
                if !scope.contains_key(&variable.name) {
                    known.insert(variable.name.clone(), variable);
                }
            }
        }
        for (key, value) in fields(&service["environment"]) {
            let whole = self.model.marks.split(key);
            let (key, value) =
                whole.map_or_else(|| (self.model.marks.reveal(key), value.clone()), |(key, value)| (key, value.into()));
            let key = key.as_str();
            let value = if value.is_null() {
                scope.get(key).map(|variable| self.model.marks.mark(variable).into())
            } else {
                Some(value)
            };
            match value {
                Some(value) => environment.insert(key.to_owned(), value),
                None => environment.remove(key),
            };
        }
        (service["environment"], service["env_file"]) = (environment.into(), Json::Null);
        if service["build"].is_object() {
            let args = fields(&service["build"]["args"])
                .filter_map(|(key, value)| {
                    Some((key.clone(), value.as_str().or_else(|| Some(&scope.get(key)?.value))?.to_owned()))
                })
                .collect();
            let mut build = json!({ "context": folder.to_string_lossy(), "dockerfile": "Dockerfile" });
            merge("", &mut build, &service["build"]);
            (build["args"], service["build"]) = (args, Json::Null);
            service["build"] = build;
        }
        for linked in items(&service["links"]).to_vec().iter().filter_map(|link| text(link).split(':').next()) {
            if service["depends_on"][linked].is_null() {
                service["depends_on"][linked] = json!({ "condition": "service_started", "required": "true" });
            }
        }
        if fields(&service["networks"]).next().is_none() && service["network_mode"].is_null() {
            service["networks"] = json!({ "default": {} });
        }
    }
}
