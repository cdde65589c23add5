//! Packages: stacks that another stack builds on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::spec::is_default;
use crate::stack::Stack;
use crate::{Json, Located, Name, Problem, SourceId, Span, Template};

/// Starts a reference that was passed to a package as a parameter. The next step names the package that wrote it, and
/// is empty for the stack itself. No file can spell it.
pub const OUTER: &str = "\u{1}outer";

/// An entry of `packages`.
#[derive(Debug, Clone, Serialize)]
pub struct Dependency {
    /// `oci://…`, or a folder.
    pub from: Located<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, Template>,
    /// It may reach this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub trusted: bool,
    /// The cosign key that must have signed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Located<String>>,
    /// Where its `override` was written, and the same as plain data.
    #[serde(skip)]
    pub override_at: Option<Span>,
    #[serde(rename = "override", skip_serializing_if = "Option::is_none")]
    pub override_data: Option<Json>,
    #[serde(skip)]
    pub span: Span,
}

impl Dependency {
    /// Whether it says something that holds for this very package, and for no other of its name.
    pub fn vouches(&self) -> bool {
        self.trusted || self.key.is_some() || self.parameters.values().any(|value| value.references().next().is_some())
    }
}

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
    pub fn distrusted(&self, span: Span, what: &str) -> Problem {
        let problem = Problem::new(span, format!("the package {:?} may not {what}", self.resolution.name.as_str()));
        let mut problem = problem.hint("if you trust it, add trusted: true to its entry");
        problem.is_overreach = true;
        problem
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
