//! Finds what the user means to deploy, and reads it as a stack. Nothing that the stack names is read here.

use std::path::{Path, PathBuf};

use shipway_compose::{Translation, files_in, is_compose, is_readable};
use shipway_engine::{Failure, Targets};
use shipway_schema::manifest::{Chart, ManifestSource};
use shipway_schema::package::Dependency;
use shipway_schema::stack::Stack;
use shipway_schema::{Json, Located, Problem, Span, TargetProfile, Template};
use shipway_stackfile::{FILE_NAMES, Loaded, Selection, default_target};

use crate::Request;

/// What a request means.
pub(crate) enum Source<'a> {
    StackFile(PathBuf),
    Compose(Vec<PathBuf>),
    /// An `oci://` reference.
    Package(&'a str),
    /// Plain manifests, a chart or a kustomization, with the key that an entry of `manifests` would name it by.
    Manifests(&'a Path, &'static str),
}

/// A stack as its source gives it, with that source's mistakes.
pub(crate) struct Found {
    pub loaded: Loaded,
    /// What the stack's paths are relative to.
    pub folder: PathBuf,
    /// Whether the pins of its packages are kept in that folder.
    pub has_lock_file: bool,
}

impl Found {
    /// A stack that has no file of its own.
    pub fn in_code(stack: Stack, folder: &Path, targets: &Targets) -> Self {
        Self { loaded: Loaded::of(stack, targets.profiles()), folder: folder.to_owned(), has_lock_file: false }
    }
}

impl<'a> Source<'a> {
    pub fn of(request: &'a Request) -> Self {
        let file = request.file.as_deref();
        if let Some(from) = file.and_then(Path::to_str).filter(|text| text.starts_with(shipway_package::SCHEME)) {
            return Self::Package(from);
        }
        let compose = compose_files(request);
        if !compose.is_empty() {
            return Self::Compose(compose);
        }
        match file.and_then(|path| Some((path, shipway_manifests::recognize(path)?))) {
            Some((path, key)) => Self::Manifests(path, key),
            None => Self::StackFile(find_file(file)),
        }
    }

    /// Whether it takes any name for an environment, and so cannot say where one is.
    pub fn takes_any_environment(&self) -> bool {
        matches!(self, Self::Compose(_) | Self::Package(_))
    }

    pub async fn read(&self, request: &Request, selection: &Selection, targets: &Targets) -> Result<Found, Failure> {
        match self {
            Self::StackFile(path) => {
                let mut loaded = shipway_stackfile::load(path, selection, targets.profiles());
                loaded.files.push(path.clone());
                Ok(Found { loaded, folder: path.with_file_name(""), has_lock_file: true })
            }
            Self::Compose(files) => Ok(translate(files, request, selection, targets).found),
            Self::Package(from) => {
                let stack = package_alone(from, request, selection, targets).await?;
                Ok(Found::in_code(stack, Path::new(""), targets))
            }
            Self::Manifests(path, key) => {
                Ok(Found::in_code(manifests_alone(path, key, selection, targets)?, Path::new(""), targets))
            }
        }
    }
}

/// The stack file at or above the current folder, or in the one that is given. It may not be there.
pub fn find_file(given: Option<&Path>) -> PathBuf {
    let found = match given {
        Some(folder) if folder.is_dir() => stack_file_in(folder),
        Some(file) => Some(file.to_owned()),
        None => folders_upwards().iter().find_map(|folder| stack_file_in(folder)),
    };
    found.unwrap_or_else(|| given.unwrap_or(Path::new("")).join(FILE_NAMES[0]))
}

fn stack_file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists())
}

/// The current folder comes first as the empty path, so that messages name its files briefly.
fn folders_upwards() -> Vec<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    [Path::new("")].into_iter().chain(here.ancestors()).map(Path::to_owned).collect()
}

/// The Compose files that the request means, if any. A stack file beside them comes first.
fn compose_files(request: &Request) -> Vec<PathBuf> {
    // `None` where a folder has neither kind of file.
    let in_folder = |folder: &Path| match stack_file_in(folder) {
        Some(_) => Some(Vec::new()),
        None => Some(files_in(folder)).filter(|files| !files.is_empty()),
    };
    match &request.file {
        Some(folder) if folder.is_dir() => in_folder(folder).unwrap_or_default(),
        Some(file) if is_compose(file) || !request.more_files.is_empty() => {
            [file].into_iter().chain(&request.more_files).cloned().collect()
        }
        Some(_) => Vec::new(),
        None => folders_upwards().iter().find_map(|folder| in_folder(folder)).unwrap_or_default(),
    }
}

/// The stack that Compose files come to.
pub(crate) struct Translated {
    pub found: Found,
    /// As a stack file would have it.
    pub stack: Json,
    /// The places at which it has a secret as plain text.
    pub exposures: Vec<Problem>,
}

pub(crate) fn translate(files: &[PathBuf], request: &Request, selection: &Selection, targets: &Targets) -> Translated {
    let profiles = targets.profiles();
    let plain = TargetProfile::plain("other");
    let target = translation_target(selection, profiles).unwrap_or(&plain);
    let shell = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));

    let mut loaded = Loaded::default();
    let model = shipway_compose::read(files, &request.profiles, shell, &mut loaded.sources, &mut loaded.problems);
    let Translation { stack, node, secrets, notices, exposures } =
        shipway_compose::translate(&model, target, &mut loaded.problems);
    loaded.secrets = secrets;
    loaded.notices = [notices, exposures.clone()].concat();
    // A stack file would take the place of these.
    loaded.files = model.files.into_iter().chain([model.folder.join(FILE_NAMES[0])]).collect();

    // A Compose file has no environments, so any name will do, as it does for a package.
    let environment = selection.environment.as_deref().and_then(|name| name.parse().ok());
    let as_package = environment.map(|name| (name, Default::default()));
    let mut loaded = loaded.translated(&node, &Selection { as_package, ..selection.clone() }, profiles);
    // To find the deployment, its name is enough. A file that cannot be read may have another.
    if selection.locate_only && files.iter().all(|file| is_readable(file)) {
        loaded.problems.clear();
    }
    Translated { found: Found { loaded, folder: model.folder, has_lock_file: true }, stack, exposures }
}

/// The target whose blocks a translation writes. One that takes neither Compose's keys nor patches of objects gets the
/// stack that a cluster would, and so a note for each block that does not apply to it.
fn translation_target<'a>(selection: &Selection, profiles: &'a [TargetProfile]) -> Option<&'a TargetProfile> {
    let selected = TargetProfile::find(profiles, selection.target.as_deref().unwrap_or(default_target(profiles)));
    if selected.is_some_and(|target| target.capabilities.takes_compose_keys || target.capabilities.applies_objects) {
        return selected;
    }
    profiles.iter().find(|profile| profile.capabilities.applies_objects).or(selected)
}

/// A stack that has the package and nothing else. `--set` gives the package's parameters.
async fn package_alone(
    from: &str,
    request: &Request,
    selection: &Selection,
    targets: &Targets,
) -> Result<Stack, Failure> {
    let environment = selection.bare_environment(targets.profiles())?;
    let name = shipway_package::name_of(&request.fetcher(None)?, from).await?;
    let parameters = selection.set.iter().map(|(key, value)| (key.clone(), Template::text(value, Span::default())));
    let package = Dependency { trusted: request.trusted, ..Dependency::new(from, parameters.collect()) };
    let mut stack = Stack::new(selection.name.clone().unwrap_or(name.clone()), environment);
    stack.packages.push((name, package));
    Ok(stack)
}

/// A stack that has these manifests and nothing else.
fn manifests_alone(path: &Path, key: &str, selection: &Selection, targets: &Targets) -> Result<Stack, Vec<Problem>> {
    let Some(name) = &selection.name else {
        let problem =
            Problem::unplaced(format!("{} is no stack file, and as manifests it needs a name", path.display()));
        return Err(vec![problem.hint("add --name NAME; the deployment is known by it")]);
    };
    if let Some((parameter, _)) = selection.set.first() {
        let problem = Problem::unplaced(format!("the stack has no parameter {parameter:?} to set"));
        return Err(vec![problem.hint("manifests that -f names take none; a stack file can give a chart `values`")]);
    }
    let target = selection.target.clone().or_else(|| targets.first_that(|can| can.applies_objects).map(str::to_owned));
    let environment = Selection { target, ..selection.clone() }.bare_environment(targets.profiles())?;

    let path = Located::nowhere(path.to_string_lossy().into_owned());
    let source = match key {
        "helm" => {
            ManifestSource::Helm(Box::new(Chart { chart: path, release: Some(name.to_string()), ..Chart::default() }))
        }
        "kustomize" => ManifestSource::Kustomize(path),
        _ => ManifestSource::Path(path),
    };
    Ok(Stack::of_manifests(name.clone(), environment, source))
}
