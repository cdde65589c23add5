//! What ops are made from.

use std::collections::BTreeMap;

use shipway_schema::manifest::Object;
use shipway_schema::package::Packages;
use shipway_schema::stack::{Catalog, Entries, Stack};
use shipway_schema::{BuildSource, Digest, Json, Name, OpId, OpType, TargetProfile, Tree, Vcs};

use super::catalog::FullCatalog;

/// All that ops are made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub stack: &'a Stack,
    pub packages: &'a Packages,
    /// The built-in classes and providers, and those of the packages.
    pub built_in: &'a Catalog,
    /// The identity of the main site, which makes resources' IDs unique.
    pub site: &'a str,
    pub folder: &'a Folder,
    /// Every target that a block may be named for.
    pub targets: &'a [TargetProfile],
    pub op_types: &'a BTreeMap<String, OpType>,
    /// See [`shipway_state::State::origins`].
    pub origins: &'a BTreeMap<OpId, Name>,
    /// By the key of their [`Preparation`](crate::Preparation).
    pub prepared: &'a BTreeMap<Digest, PrepareResult>,
}

impl<'a> Inputs<'a> {
    /// The target of the stack's environment.
    pub(crate) fn target(&self) -> Option<&'a TargetProfile> {
        TargetProfile::find(self.targets, &self.stack.environment.target)
    }

    /// An unknown target is reported where it is named, and is taken to be able to do anything.
    pub(crate) fn applies_objects(&self) -> bool {
        self.target().is_none_or(|target| target.capabilities.applies_objects)
    }

    pub(crate) fn catalog(&self) -> FullCatalog<'a> {
        FullCatalog::new(self.stack, self.built_in)
    }

    /// The stack of a package. For no package, or one that is skipped, it is the main stack.
    pub(crate) fn stack_of(&self, package: Option<&Name>) -> &'a Stack {
        let package = package.and_then(|name| self.packages.get(name.as_str()));
        package.and_then(|package| package.stack.as_ref()).unwrap_or(self.stack)
    }

    /// The package that each entry under `packages` stands for, in a package or in the main stack.
    pub(crate) fn dependencies_of(&self, package: Option<&Name>) -> &'a BTreeMap<Name, Name> {
        match package.and_then(|name| self.packages.get(name.as_str())) {
            Some(package) => &package.resolution.dependencies,
            None => &self.packages.roots,
        }
    }

    /// The name and the stack of each package that is not skipped.
    pub(crate) fn package_stacks(&self) -> impl DoubleEndedIterator<Item = (&'a Name, &'a Stack)> {
        self.packages.all.iter().filter_map(|package| Some((package.name(), package.stack.as_ref()?)))
    }
}

/// What was read from the stack's folder.
#[derive(Debug, Clone, Default)]
pub struct Folder {
    pub files: BTreeMap<String, Tree>,
    pub builds: BTreeMap<BuildSource, Digest>,
    /// The files that hold secrets.
    pub withheld: Vec<String>,
    pub vcs: Option<Vcs>,
    /// The objects of each manifests entry.
    pub manifests: BTreeMap<OpId, Vec<Object>>,
}

/// What a `prepare` step wrote.
#[derive(Debug, Clone, Default)]
pub struct PrepareResult {
    pub text: String,
    pub outputs: BTreeMap<String, Json>,
    /// Its `resources` and `ops`.
    pub entries: Entries,
    pub objects: Vec<Object>,
}
