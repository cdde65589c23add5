//! All that a stack's ops are made from, apart from the deployment.

use std::collections::BTreeMap;

use shipway_engine::{Note, Targets};
use shipway_planner::{Folder, Inputs, Lowered, PrepareResult, lower};
use shipway_schema::package::{Package, Packages};
use shipway_schema::stack::{Catalog, Stack};
use shipway_schema::{Digest, Name, Op, OpId, OpType};

static NO_ORIGINS: BTreeMap<OpId, Name> = BTreeMap::new();
static NOTHING_PREPARED: BTreeMap<Digest, PrepareResult> = BTreeMap::new();

#[derive(Clone)]
pub struct Blueprint {
    pub stack: Stack,
    pub packages: Packages,
    /// What was read from the stack's folder.
    pub folder: Folder,
    /// The built-in classes and providers, and those of the packages.
    pub(crate) catalog: Catalog,
    pub(crate) targets: Targets,
    pub(crate) op_types: BTreeMap<String, OpType>,
}

impl Blueprint {
    /// Of a stack whose packages and files are not read yet.
    pub(crate) fn new(stack: Stack, catalog: Catalog, targets: &Targets) -> Self {
        Self {
            stack,
            packages: Packages::NONE,
            folder: Folder::default(),
            catalog,
            targets: targets.clone(),
            op_types: targets.op_types(),
        }
    }

    /// For a deployment that has nothing yet.
    pub(crate) fn inputs(&self) -> Inputs<'_> {
        Inputs {
            stack: &self.stack,
            packages: &self.packages,
            built_in: &self.catalog,
            site: "",
            folder: &self.folder,
            targets: self.targets.profiles(),
            op_types: &self.op_types,
            origins: &NO_ORIGINS,
            prepared: &NOTHING_PREPARED,
        }
    }

    pub(crate) fn lower(&self) -> Lowered {
        lower(self.inputs())
    }

    /// The stack's ops, as far as they can be told with no deployment.
    pub fn ops(&self) -> Vec<Op> {
        self.lower().ops
    }

    /// The same, with the resources' IDs of a deployment whose state has this `site`.
    pub fn ops_at(&self, site: &str) -> Vec<Op> {
        lower(Inputs { site, ..self.inputs() }).ops
    }

    /// Whether it has a build or a `prepare` step.
    pub fn needs_local_engine(&self) -> bool {
        let lowered = self.lower();
        !lowered.unprepared.is_empty() || lowered.ops.iter().any(Op::is_build)
    }

    /// The stack, and then each of its packages that has a stack for this run.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = (Option<&Package>, &Stack)> {
        let of_packages = self.packages.all.iter().filter_map(|package| Some((Some(package), package.stack.as_ref()?)));
        [(None, &self.stack)].into_iter().chain(of_packages)
    }

    /// Why each package that deploys nothing does not.
    pub(crate) fn skipped_packages(&self) -> Vec<Note> {
        let note = |package: &Package| {
            let why = package.resolution.skipped.as_ref()?;
            Some(Note::new(format!("package {}", package.name()), format!("skipped, since {why}")))
        };
        self.packages.all.iter().filter_map(note).collect()
    }

    pub(crate) fn renames(&self) -> BTreeMap<OpId, OpId> {
        let of_stack =
            |(package, stack): (Option<&Package>, _)| shipway_planner::renames(stack, package.map(Package::name));
        self.stacks().flat_map(of_stack).collect()
    }
}
