//! Finds what the user means to deploy, and reads it as a stack.

use shipway_stackfile::{Commands, read_secrets};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;
use shipway_compose::{Translation, files_in, is_compose, is_readable};
use shipway_exec::Error;
use shipway_package::Fetcher;
use shipway_schema::{Deployment, Json, Problem, Span, Template};
use shipway_stackfile::{FILE_NAMES, Loaded, Selection};

use crate::prepare::cache_folder;
use crate::{Failure, Project, Reading, Request, Targets};

/// Gives the path that the stack's own paths are beside.
pub(crate) fn load(request: &Request, selection: &Selection, targets: &Targets) -> Result<(PathBuf, Loaded), Error> {
    let here = PathBuf::from(FILE_NAMES[0]);
    if let Some(text) = &request.text {
        return Ok((
            request.file.clone().unwrap_or(here),
            shipway_stackfile::parse("the stack", text, selection, &targets.names()),
        ));
    }
    if let Some(from) = package_reference(request) {
        return Ok((here, bare_package(from, request, selection, targets)?));
    }
    if let Some(files) = compose_files(request) {
        return Ok(compose(&files, request, selection, targets).2);
    }
    if let Some((path, key)) = request.file.as_ref().and_then(|path| Some((path, shipway_manifests::recognize(path)?)))
    {
        return Ok((here, bare_manifests(path, key, selection, targets)));
    }
    let path = find_file(request.file.as_deref());
    let loaded = shipway_stackfile::load(&path, selection, &targets.names());
    Ok((path, loaded))
}

/// Whether what the request means can say where each environment is. A Compose file and a package take any name for one.
pub(crate) fn has_environments(request: &Request) -> bool {
    package_reference(request).is_none() && compose_files(request).is_none()
}

/// The Compose files that the request means, if it means any. A stack file beside them comes first.
fn compose_files(request: &Request) -> Option<Vec<PathBuf>> {
    let has_stack = |folder: &Path| FILE_NAMES.iter().any(|name| folder.join(name).exists());
    let files = match &request.file {
        Some(folder) if folder.is_dir() => {
            if has_stack(folder) {
                Vec::new()
            } else {
                files_in(folder)
            }
        }
        Some(file) if is_compose(file) || !request.more_files.is_empty() => {
            [file.clone()].into_iter().chain(request.more_files.clone()).collect()
        }
        Some(_) => Vec::new(),
        None => {
            let here = std::env::current_dir().ok()?;
            let nearest = [Path::new("")]
                .into_iter()
                .chain(here.ancestors())
                .find(|folder| has_stack(folder) || !files_in(folder).is_empty());
            nearest.filter(|folder| !has_stack(folder)).map(files_in).unwrap_or_default()
        }
    };
    Some(files).filter(|files| !files.is_empty())
}

/// Gives the stack as JSON too, and where it has a secret as plain text.
fn compose(
    files: &[PathBuf],
    request: &Request,
    selection: &Selection,
    targets: &Targets,
) -> (Json, Vec<Problem>, (PathBuf, Loaded)) {
    let (mut loaded, shell) = (
        Loaded::default(),
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())),
    );
    let model = shipway_compose::read(files, &request.profiles, shell, &mut loaded.sources, &mut loaded.problems);
    let Translation { stack, node, secrets, notices, exposures } =
        shipway_compose::translate(&model, selection.target.as_deref().unwrap_or("docker"), &mut loaded.problems);
    (loaded.secrets, loaded.notices, loaded.files) = (secrets, [notices, exposures.clone()].concat(), model.files);
    // A Compose file has no environments, so any name will do.
    let environment = selection.environment.as_deref().and_then(|name| name.parse().ok());
    let mut loaded = loaded.translated(
        &node,
        &Selection { as_package: environment.map(|name| (name, BTreeMap::new())), ..selection.clone() },
        &targets.names(),
    );
    // To find the deployment, its name is enough. A file that cannot be read may have another.
    if selection.locate_only && files.iter().all(|file| is_readable(file)) {
        loaded.problems.clear();
    }
    (stack, exposures, (model.folder.join(FILE_NAMES[0]), loaded))
}

/// The stack file that plans what a Compose file does.
pub struct Imported {
    pub stack: Json,
    pub path: PathBuf,
    /// What does not carry over, each with its place.
    pub notes: Vec<(String, String)>,
}

pub fn import(request: &Request, targets: &Targets) -> Result<Imported, Failure> {
    let files = compose_files(request)
        .ok_or_else(|| Error::refused("that is not a Compose file").hint("name one, such as compose.yaml"))?;
    let notes = Project::load(request, targets, Reading::NoSecrets)?.notes();
    let (stack, mut problems, (path, loaded)) = compose(&files, request, &request.selection, targets);
    let read_back = loaded
        .stack
        .iter()
        .flat_map(|stack| read_secrets(stack, &path.with_file_name(""), Commands::Skip, &|_| None, &mut Vec::new()));
    let read_back: BTreeMap<_, _> = read_back.collect();
    for (name, _) in loaded.secrets.iter().filter(|(name, secret)| read_back.get(*name) != Some(secret)) {
        let problem =
            Problem::new(Span::default(), format!("a stack file would read another value for the secret {name}"));
        problems.push(problem.hint("give it a line of its own in a .env file, with nothing in it from a third file"));
    }
    if !problems.is_empty() {
        return Err(Failure::Input(problems, loaded.sources));
    }
    Ok(Imported { stack, path, notes })
}

fn package_reference(request: &Request) -> Option<&str> {
    request.file.as_ref()?.to_str().filter(|text| text.starts_with(shipway_package::SCHEME))
}

/// Only a stack file has a lock file beside it, in `folder`.
pub(crate) fn fetcher(request: &Request, folder: Option<&Path>) -> Result<Fetcher, Error> {
    Fetcher::new(
        &request.packages,
        &request.mirrors,
        &cache_folder(),
        folder.filter(|_| request.text.is_none() && package_reference(request).is_none()),
    )
}

/// A stack that has the package and nothing else.
fn bare_package(from: &str, request: &Request, selection: &Selection, targets: &Targets) -> Result<Loaded, Error> {
    let name = shipway_package::name_of(&fetcher(request, None)?, from)?;
    let parameters: Json =
        selection.set.iter().map(|(key, value)| (key, json!(Template::text(value, Span::default())))).collect();
    let stack = json!({ "name": name, "packages": { name.as_str(): { "from": from, "parameters": parameters, "trusted": request.trusted } } });
    Ok(made_up(stack, &Selection { set: Vec::new(), ..selection.clone() }, targets))
}

/// Reads a stack that the user did not write, in whichever environment is asked for.
fn made_up(mut stack: Json, selection: &Selection, targets: &Targets) -> Loaded {
    stack["environments"] = json!({ selection.environment.as_deref().unwrap_or(Deployment::DEFAULT_ENVIRONMENT): {} });
    let mut loaded = shipway_stackfile::parse("-f", &stack.to_string(), selection, &targets.names());
    loaded.sources.hide("-f");
    loaded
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

    let path = Template::text(&path.to_string_lossy(), Span::default());
    let source = if key == "helm" { json!({ "chart": path, "release": selection.name }) } else { json!(path) };
    let stack = json!({ "manifests": { "all": { key: source } } });
    let selection = Selection { target: selection.target.clone().or_else(|| Some("kube".into())), ..selection.clone() };
    made_up(stack, &selection, targets)
}

pub(crate) fn find_file(given: Option<&Path>) -> PathBuf {
    let within = |folder: &Path| FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists());
    let found = match given {
        Some(folder) if folder.is_dir() => within(folder),
        Some(file) => Some(file.to_owned()),
        None => within(Path::new("")).or_else(|| std::env::current_dir().ok()?.ancestors().find_map(within)),
    };
    found.unwrap_or_else(|| given.unwrap_or(Path::new("")).join(FILE_NAMES[0]))
}
