//! What goes into a package, and which file goes into which layer.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use shipway_exec::{Result, ResultExt};
use shipway_schema::Name;
use shipway_schema::manifest::{Layer, ManifestSource, Manifests};
use shipway_schema::package::Dependency;
use shipway_schema::stack::Stack;
use shipway_stackfile::FILE_NAMES;

use crate::lock;

/// What a package is made from, for all its variants.
pub struct Contents {
    pub folder: PathBuf,
    /// Its stack file.
    pub text: String,
    pub revision: Option<String>,
    /// The files that hold secrets.
    pub withheld: Vec<String>,
    pub variants: Vec<Variant>,
}

pub struct Variant {
    /// None for a package that has no variants.
    pub name: Option<String>,
    /// As each target reads it.
    pub stacks: Vec<Stack>,
    /// For each image's name as written, and each build's key: its repository if that is not the package's, and its digest.
    pub images: BTreeMap<String, (Option<String>, String)>,
    /// The build contexts. Their files are in the images.
    pub contexts: Vec<String>,
    /// The files and folders that are copied into containers.
    pub copied: Vec<String>,
}

/// Tells one layer of a variant from the others. A variant has its layers in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LayerId<'a> {
    pub layer: Layer,
    /// The key of an optional part.
    pub key: Option<&'a Name>,
}

/// It has all that is no manifest, and is there even if it is empty.
const MAIN_LAYER: LayerId<'static> = LayerId { layer: Layer::Runtime, key: None };

impl Contents {
    /// The files that may be packed, sorted: all that git does not ignore, but for secrets, the stack and its lock.
    pub(crate) fn packable_files(&self) -> Result<Vec<String>> {
        let withheld: Vec<_> =
            self.withheld.iter().filter_map(|file| self.folder.join(file).canonicalize().ok()).collect();
        let is_packable = |file: &String| {
            if FILE_NAMES.contains(&file.as_str()) || file == lock::FILE {
                return false;
            }
            // A link counts as what it leads to.
            let Ok(real) = self.folder.join(file).canonicalize() else { return false };
            real.is_file() && real.starts_with(&self.folder) && !withheld.contains(&real)
        };
        let mut files = files_not_ignored(&self.folder)?;
        files.retain(is_packable);
        files.sort();
        files.dedup();
        Ok(files)
    }
}

fn files_not_ignored(folder: &Path) -> Result<Vec<String>> {
    let mut git = Command::new("git");
    git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
        .current_dir(folder)
        .stderr(Stdio::null());
    let output = match git.output() {
        Ok(output) if output.status.success() => output,
        // git reads .gitignore files only for a repository, so a folder that is in none gets an empty one.
        _ => {
            let repository = tempfile::tempdir().cannot("make a folder")?;
            Command::new("git")
                .args(["init", "--quiet", "--bare"])
                .arg(repository.path())
                .stderr(Stdio::null())
                .status()
                .cannot("run git, which tells what is ignored")?;
            git.env("GIT_DIR", repository.path()).env("GIT_WORK_TREE", folder).output().cannot("run git")?
        }
    };
    Ok(String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(str::to_owned).collect())
}

impl Variant {
    /// Its entries of `packages`, on all targets.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.stacks.iter().flat_map(|stack| &stack.packages).map(|(_, entry)| entry)
    }

    /// A path that it copies into a container, and that none of `files` is in.
    pub(crate) fn missing_path(&self, files: &[String]) -> Option<&String> {
        self.copied.iter().find(|path| !files.iter().any(|file| is_within(file, path)))
    }

    /// Only what the stack names is packed, so that nothing is published for lying in the same folder.
    pub(crate) fn layers<'a>(&'a self, files: &'a [String]) -> BTreeMap<LayerId<'a>, Vec<&'a str>> {
        let needs_unnamed_files = self.needs_unnamed_files();
        let manifest_paths = self.manifest_paths();
        let mut layers = BTreeMap::from([(MAIN_LAYER, Vec::new())]);
        for file in files {
            let layer = if let Some((_, layer)) = manifest_paths.iter().find(|(path, _)| is_within(file, path)) {
                *layer
            } else if self.copies(file) || (needs_unnamed_files && !self.is_in_build_context(file)) {
                MAIN_LAYER
            } else {
                continue;
            };
            layers.entry(layer).or_default().push(file.as_str());
        }
        layers
    }

    fn manifests(&self) -> impl Iterator<Item = &Manifests> {
        self.stacks.iter().flat_map(|stack| stack.entries.manifests.values())
    }

    /// The paths that its manifests are read from, each with its layer.
    fn manifest_paths(&self) -> Vec<(&str, LayerId<'_>)> {
        let mut paths = Vec::new();
        for entry in self.manifests() {
            let layer = LayerId { layer: entry.layer, key: entry.key.as_ref() };
            match &entry.source {
                ManifestSource::Path(path) | ManifestSource::Kustomize(path) => paths.push((path.as_str(), layer)),
                ManifestSource::Helm(chart) => {
                    paths.extend(chart.values_files.iter().map(|file| (file.as_str(), layer)));
                    paths.push((chart.chart.as_str(), layer));
                }
            }
        }
        paths
    }

    /// An overlay's bases and a local step's scripts are named nowhere in the stack.
    fn needs_unnamed_files(&self) -> bool {
        let has_overlay = self.manifests().any(|entry| matches!(entry.source, ManifestSource::Kustomize(_)));
        let providers = self.stacks.iter().flat_map(|stack| stack.providers.values());
        let mut steps = providers.flat_map(|provider| provider.ensure.iter().chain(&provider.delete));
        has_overlay || steps.any(|step| step.local.is_some())
    }

    fn copies(&self, file: &str) -> bool {
        self.copied.iter().any(|path| is_within(file, path))
    }

    /// Whether it is in a build context. One that is the whole folder says nothing of what a file is for.
    fn is_in_build_context(&self, file: &str) -> bool {
        self.contexts.iter().any(|context| context != "." && is_within(file, context))
    }
}

fn is_within(file: &str, path: &str) -> bool {
    let without_dots: PathBuf = Path::new(path).components().filter(|step| *step != Component::CurDir).collect();
    Path::new(file).starts_with(without_dots)
}
