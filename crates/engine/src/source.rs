//! Finds what the user means to deploy, and reads it as a stack.

use std::path::{Path, PathBuf};

use serde_json::json;
use shipway_schema::{Deployment, Problem, Span, Template};
use shipway_stackfile::{FILE_NAMES, Loaded, Selection};

use crate::{Request, Targets};

/// Gives the path that the stack's own paths are beside.
pub(crate) fn load(request: &Request, selection: &Selection, targets: &Targets) -> (PathBuf, Loaded) {
    if let Some((path, key)) = request.file.as_ref().and_then(|path| Some((path, shipway_manifests::recognize(path)?)))
    {
        return (FILE_NAMES[0].into(), bare_manifests(path, key, selection, targets));
    }
    let path = find_file(request.file.as_deref());
    let loaded = shipway_stackfile::load(&path, selection, &targets.names());
    (path, loaded)
}

fn bare_manifests(path: &Path, key: &str, selection: &Selection, targets: &Targets) -> Loaded {
    if selection.name.is_none() {
        let problem = Problem::new(
            Span::default(),
            format!("{} is no stack file, and as manifests it needs a name", path.display()),
        );
        return Loaded {
            problems: vec![problem.hint("add --name NAME; the deployment is known by it")],
            ..Loaded::default()
        };
    }
    let environment = selection.environment.as_deref().unwrap_or(Deployment::DEFAULT_ENVIRONMENT);
    let path = Template::text(&path.to_string_lossy(), Span::default());
    let source = if key == "helm" { json!({ "chart": path, "release": selection.name }) } else { json!(path) };
    let stack = json!({ "manifests": { "all": { key: source } }, "environments": { environment: {} } });
    let selection = Selection { target: selection.target.clone().or_else(|| Some("kube".into())), ..selection.clone() };
    let mut loaded = shipway_stackfile::parse("-f", &stack.to_string(), &selection, &targets.names());
    loaded.sources.hide("-f");
    loaded
}

fn find_file(given: Option<&Path>) -> PathBuf {
    let within = |folder: &Path| FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists());
    let found = match given {
        Some(folder) if folder.is_dir() => within(folder),
        Some(file) => Some(file.to_owned()),
        None => within(Path::new("")).or_else(|| std::env::current_dir().ok()?.ancestors().find_map(within)),
    };
    found.unwrap_or_else(|| given.unwrap_or(Path::new("")).join(FILE_NAMES[0]))
}
