//! Turns a stack and its recorded state into ops. The same inputs give the same plan, byte for byte.
//!
//! [`lower`] gives the ops that a stack wants. [`plan`] selects among them, and decides what becomes of recorded ops
//! that are no longer wanted.

mod catalog;
mod container;
mod data;
mod disposal;
mod goal;
mod lowering;
mod manifests;
mod moves;
mod operators;
mod own_ops;
mod packages;
mod prepare;
mod resource;
mod rollback;
mod scope;
mod value;
mod workload;

use std::collections::BTreeMap;

use shipway_schema::manifest::Object;
use shipway_schema::package::Packages;
use shipway_schema::stack::{Catalog, Stack};
use shipway_schema::{BuildSource, Digest, Name, Op, OpId, OpType, Problem, Span, TargetProfile, Tree, Vcs};

pub use goal::plan;
pub use moves::{Moved, renames, settle};
pub use prepare::{Preparation, PrepareResult};
pub use rollback::{Rollback, rollback};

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
    /// By the key of their [`Preparation`].
    pub prepared: &'a BTreeMap<Digest, PrepareResult>,
}

impl<'a> Inputs<'a> {
    /// The target of the stack's environment.
    fn target(&self) -> Option<&'a TargetProfile> {
        TargetProfile::find(self.targets, &self.stack.environment.target)
    }

    /// An unknown target is reported where it is named, and is taken to be able to do anything.
    fn applies_objects(&self) -> bool {
        self.target().is_none_or(|target| target.capabilities.applies_objects)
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

/// The ops of a stack. They are whole only if there is no problem and nothing is unread.
#[derive(Debug, Default)]
pub struct Lowered {
    /// Each after those that it waits for.
    pub ops: Vec<Op>,
    pub problems: Vec<Problem>,
    /// What the stack names that the [`Folder`] lacks. Read it, and lower again.
    pub unread_files: BTreeMap<String, Span>,
    pub unread_builds: BTreeMap<BuildSource, Span>,
    /// The `prepare` steps whose results are not known. Run them, and lower again.
    pub unprepared: BTreeMap<Digest, Preparation>,
}

pub fn lower(inputs: Inputs<'_>) -> Lowered {
    lowering::Lowering::new(inputs).run()
}

#[cfg(test)]
mod tests;
