//! The files that a stack is made from.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use shipway_context::Context;
use shipway_engine::Failure;
use shipway_project::{Project, Request};
use shipway_schema::BuildSource;
use shipway_schema::manifest::ManifestSource;
use shipway_stackfile::FILE_NAMES;
use walkdir::WalkDir;

/// What to look at. It outlives a load that fails, so that the edit which mends it is seen.
#[derive(Default, Clone)]
pub struct Watched {
    root: PathBuf,
    paths: BTreeSet<PathBuf>,
    builds: Vec<BuildSource>,
    withheld: Vec<String>,
}

impl Watched {
    /// For a stack that could not be read yet: the files that it may be in.
    pub fn before_loading(request: &Request) -> Self {
        let usual = FILE_NAMES.iter().chain(&shipway_compose::FILE_NAMES).chain(&[".env"]).map(PathBuf::from);
        let usual = usual.chain(shipway_compose::FILE_NAMES.map(|name| name.replace(".y", ".override.y").into()));
        Self { paths: usual.chain(request.file.clone()).chain(request.more_files.clone()).collect(), ..Self::default() }
    }

    /// Of a stack with mistakes, the files that were read are watched.
    pub fn add(&mut self, loaded: Result<&Project, &Failure>) {
        let project = match loaded {
            Ok(project) => project,
            Err(Failure::Input(_, sources)) => return self.paths.extend(sources.names().map(PathBuf::from)),
            Err(_) => return,
        };
        let root = &project.location.connection.folder;
        let folder = &project.blueprint.folder;
        let stack = project.stack();
        let manifests = stack.entries.manifests.values().map(|entry| match &entry.source {
            ManifestSource::Path(path) | ManifestSource::Kustomize(path) => &path.value,
            ManifestSource::Helm(chart) => &chart.chart.value,
        });
        let program = stack.program.iter().flat_map(|program| &program.command.value);
        let relative = folder.files.keys().chain(&folder.withheld).chain(manifests).chain(program);
        self.paths.extend(relative.map(|path| root.join(path)));

        let in_folders = project.blueprint.packages.all.iter().filter(|package| package.resolution.digest.is_none());
        self.paths.extend(in_folders.map(|package| package.folder.join(FILE_NAMES[0])));
        self.paths.extend(project.paths.clone());
        self.root.clone_from(root);
        self.builds = folder.builds.keys().cloned().collect();
        self.withheld.clone_from(&folder.withheld);
    }

    /// It reads no file's content, and passes over what `.dockerignore` leaves out.
    pub(crate) fn look(&self) -> Look {
        let mut hasher = DefaultHasher::new();
        let mut folders = BTreeSet::new();
        for path in &self.paths {
            folders.extend(folders_that_hold(path));
            let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            for found in walk.filter_entry(|found| found.file_name() != ".git").flatten() {
                let Ok(metadata) = found.metadata() else { continue };
                if metadata.is_dir() {
                    folders.extend(found.path().canonicalize());
                    continue;
                }
                (found.path(), metadata.len(), metadata.modified().ok(), metadata.permissions().mode())
                    .hash(&mut hasher);
                if found.path_is_symlink() {
                    folders.extend(folders_that_hold(found.path()));
                }
            }
        }
        for source in &self.builds {
            folders.extend(folders_that_hold(&self.root.join(&source.context).join(&source.dockerfile)));
            let context = Context::read(&self.root, source, &self.withheld);
            context.is_ok().hash(&mut hasher);
            if let Ok(context) = context {
                context.stamp(&mut hasher);
                folders.extend(context.folders());
            }
        }
        Look { stamp: hasher.finish(), folders }
    }
}

pub(crate) struct Look {
    /// It differs after a save.
    pub stamp: u64,
    /// Where a save can happen.
    pub folders: BTreeSet<PathBuf>,
}

/// An editor saves by putting a new file in the old one's place, so it is the folder that must be watched: the nearest
/// that exists, and that of what a link points to.
fn folders_that_hold(path: &Path) -> impl Iterator<Item = PathBuf> {
    let nearest = path.ancestors().skip(1).find_map(|folder| folder.join(".").canonicalize().ok());
    let of_target = path.canonicalize().ok().and_then(|target| Some(target.parent()?.to_owned()));
    nearest.into_iter().chain(of_target)
}
