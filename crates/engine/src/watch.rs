//! Tells when anything that a stack is made from has been saved.

use crate::Failure;
use std::collections::BTreeSet;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;
use shipway_context::Context;
use shipway_schema::{BuildSource, Json};
use shipway_stackfile::FILE_NAMES;
use walkdir::WalkDir;

use crate::{Project, Request};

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
        let (root, stack) = (&project.place.connection.folder, json!(project.stack));
        let manifests = stack["manifests"]
            .as_object()
            .into_iter()
            .flatten()
            .flat_map(|(_, entry)| [&entry["path"], &entry["kustomize"], &entry["helm"]["chart"]]);
        let named =
            manifests.chain(stack["program"]["command"].as_array().into_iter().flatten()).filter_map(Json::as_str);
        let packages = project
            .packages
            .all
            .iter()
            .filter(|package| package.resolution.digest.is_none())
            .map(|package| package.folder.join(FILE_NAMES[0]));
        let relative = project
            .folder
            .files
            .keys()
            .chain(&project.folder.withheld)
            .map(String::as_str)
            .chain(named)
            .map(|path| root.join(path));
        self.paths.extend(relative.chain(packages).chain(project.files.clone()));
        (self.root, self.builds, self.withheld) =
            (root.clone(), project.folder.builds.keys().cloned().collect(), project.folder.withheld.clone());
    }

    /// It differs after a save. It reads no file's content, and passes over what `.dockerignore` leaves out.
    pub fn stamp(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for found in self
            .paths
            .iter()
            .flat_map(|path| {
                WalkDir::new(path)
                    .follow_links(true)
                    .sort_by_file_name()
                    .into_iter()
                    .filter_entry(|found| found.file_name() != ".git")
            })
            .flatten()
        {
            found
                .metadata()
                .ok()
                .filter(Metadata::is_file)
                .map(|file| (found.path(), file.len(), file.modified().ok(), file.permissions().mode()))
                .hash(&mut hasher);
        }
        for source in &self.builds {
            Context::read(&self.root, source, &self.withheld)
                .map(|context| context.stamp(&mut hasher))
                .is_ok()
                .hash(&mut hasher);
        }
        hasher.finish()
    }
}
