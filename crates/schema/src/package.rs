//! Packages: stacks that another stack builds on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

pub use crate::dependency::Dependency;
use crate::stack::Stack;
use crate::{Mistake, Name, Problem, SourceId, Span};

/// Starts a reference that was passed to a package as a parameter. The next step names the package that wrote it, and
/// is empty for the stack itself. No file can spell it.
pub const OUTER: &str = "\u{1}outer";

/// One package of a deployment, as it was resolved.
#[derive(Debug, Clone, Serialize)]
pub struct Resolution {
    pub name: Name,
    pub version: Option<String>,
    pub from: String,
    /// None for a folder.
    pub digest: Option<String>,
    pub variant: Option<String>,
    #[serde(rename = "variantDigest")]
    pub variant_digest: Option<String>,
    /// The package that each of its entries stands for.
    pub dependencies: BTreeMap<Name, Name>,
    /// Why it deploys nothing.
    pub skipped: Option<String>,
}

/// A package that was read.
#[derive(Debug, Clone)]
pub struct Package {
    pub resolution: Resolution,
    /// None if it has no variant for this run.
    pub stack: Option<Stack>,
    /// Its stack file. What is written there has its paths relative to `folder`.
    pub source: SourceId,
    pub folder: PathBuf,
    pub is_trusted: bool,
    /// For each image's name as written, and each build's key, the image by its digest.
    pub images: BTreeMap<String, String>,
}

impl Package {
    pub fn name(&self) -> &Name {
        &self.resolution.name
    }

    pub fn distrusted(&self, span: Span, what: &str) -> Problem {
        let problem = Problem::new(span, format!("the package {:?} may not {what}", self.resolution.name.as_str()));
        problem.hint("if you trust it, add trusted: true to its entry").of(Mistake::Overreach)
    }
}

/// The packages of a deployment.
#[derive(Debug, Clone, Default)]
pub struct Packages {
    /// Each before those that it builds on.
    pub all: Vec<Package>,
    /// The package that each of the stack's own entries stands for.
    pub roots: BTreeMap<Name, Name>,
}

impl Packages {
    pub const NONE: Self = Self { all: Vec::new(), roots: BTreeMap::new() };

    pub fn get(&self, name: &str) -> Option<&Package> {
        self.all.iter().find(|package| package.resolution.name.as_str() == name)
    }

    /// The package in whose stack file `span` is.
    pub fn author(&self, span: Span) -> Option<&Package> {
        self.all.iter().find(|package| package.source == span.source)
    }
}
