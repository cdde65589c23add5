//! Kubernetes manifests: as a stack declares them, as they are read, and as ops.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::written::is_default;
use crate::{EntryId, Json, Located, Name, Span, Template};

/// An entry of `manifests`.
#[derive(Debug, Clone, Serialize)]
pub struct Manifests {
    #[serde(flatten)]
    pub source: ManifestSource,
    #[serde(skip_serializing_if = "is_default")]
    pub layer: Layer,
    /// Names an optional part, for `--layers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub substitute: bool,
    pub force: bool,
    pub prune: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Located<EntryId>>,
    #[serde(skip_serializing_if = "is_default")]
    pub protect: bool,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "crate::written::seconds")]
    pub timeout: Option<Duration>,
    #[serde(skip)]
    pub span: Span,
}

impl Manifests {
    /// An entry that has only a source.
    pub fn new(source: ManifestSource, span: Span) -> Self {
        Self {
            source,
            layer: Layer::Runtime,
            key: None,
            substitute: false,
            force: true,
            prune: true,
            requires: Vec::new(),
            protect: false,
            timeout: None,
            span,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ManifestSource {
    Path(Located<String>),
    Kustomize(Located<String>),
    Helm(Box<Chart>),
}

impl ManifestSource {
    pub fn span(&self) -> Span {
        match self {
            Self::Path(path) | Self::Kustomize(path) => path.span,
            Self::Helm(chart) => chart.chart.span,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    pub chart: Located<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Data>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values_files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_versions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_hooks: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    #[default]
    Runtime,
    /// It may go to a cluster of its own.
    Infra,
}

impl FromStr for Layer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "runtime" => Ok(Self::Runtime),
            "infra" => Ok(Self::Infra),
            _ => Err("choose from: runtime, infra".into()),
        }
    }
}

/// A chart's hooks come before (below 0) or after its other objects, and among themselves in the order of their weights.
pub type HookPhase = (i8, i64);

/// One object of some manifests. It has an `apiVersion`, a `kind` and a name, and holds no secret.
#[derive(Debug, Clone)]
pub struct Object {
    /// Its file and document.
    pub origin: String,
    pub body: Json,
    /// The scalars of `body` that are not as written, by their JSON pointers.
    pub holes: BTreeMap<String, Hole>,
    pub phase: HookPhase,
    /// A hook for the first install only.
    pub once: bool,
}

#[derive(Debug, Clone)]
pub struct Hole {
    pub pieces: Vec<Piece>,
    /// Whether it may turn out to be a number or a boolean.
    pub is_typed: bool,
}

#[derive(Debug, Clone)]
pub enum Piece {
    Text(Template),
    /// Text of a Secret, by the name under which it was set aside.
    Secret(String),
}

/// `apply-object`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ObjectSpec<D = Json> {
    pub object: D,
    pub origin: String,
    /// Where it goes if its kind has namespaces.
    pub namespace: String,
    /// It is never deleted and made again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_replaced: bool,
    /// Once it has been applied, it is left alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub once: bool,
    /// The stack defines its kind, or deploys something first that may. The cluster's word on it holds only then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind_may_change: bool,
}

/// `ensure-namespace`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceSpec {
    pub name: String,
}

/// An object's API group, which is empty for the core one, and its kind.
pub fn group_and_kind(object: &Json) -> (&str, &str) {
    let version = object["apiVersion"].as_str().unwrap_or_default();
    (version.rsplit_once('/').map_or("", |(group, _)| group), object["kind"].as_str().unwrap_or_default())
}

/// The API groups of Kubernetes itself that have a dot in their names, without their `.k8s.io`.
const BUILT_IN_GROUPS: [&str; 17] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// Whether an object is of a kind that was added to the cluster, and so is an operator's to look after.
pub fn is_custom(object: &Json) -> bool {
    let (group, _) = group_and_kind(object);
    group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|group| BUILT_IN_GROUPS.contains(&group))
}
