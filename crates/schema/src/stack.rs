//! A stack for one environment: overrides merged, shorthands expanded and parameters filled in.
//!
//! It serializes in the stack file's own shape.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

pub use crate::data::Data;
use crate::dependency::Dependency;
use crate::manifest::{Layer, ManifestSource, Manifests};
use crate::spec::{Ingress, Protocol, SecretFormat};
use crate::written::{is_default, seconds};
use crate::{Deployment, EntryId, Json, Kind, Located, Name, Span, Template};

#[derive(Debug, Clone, Serialize)]
pub struct Stack {
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// In the order written.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "by_name")]
    pub packages: Vec<(Name, Dependency)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Program>,
    #[serde(skip)]
    pub variants: Variants,
    #[serde(skip)]
    pub environment: Environment,
    #[serde(flatten)]
    pub entries: Entries,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Template>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub classes: BTreeMap<String, Class>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub providers: BTreeMap<String, Provider>,
    /// For manifests with `substitute`. All else has them filled in already.
    #[serde(skip)]
    pub parameters: BTreeMap<String, Template>,
}

fn by_name<S: Serializer>(packages: &[(Name, Dependency)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(packages.iter().map(|(name, entry)| (name, entry)))
}

#[derive(Debug, Clone, Default)]
pub struct Variants {
    pub names: Vec<String>,
    /// Whether `--variant` names one of them.
    pub is_chosen: bool,
}

/// A program that registers more entries.
#[derive(Debug, Clone, Serialize)]
pub struct Program {
    pub command: Located<Vec<String>>,
}

impl Stack {
    /// A stack with no entries, for code to fill.
    pub fn new(name: Name, environment: Environment) -> Self {
        Self {
            name,
            version: None,
            packages: Vec::new(),
            program: None,
            variants: Variants::default(),
            environment,
            entries: Entries::default(),
            outputs: BTreeMap::new(),
            classes: BTreeMap::new(),
            providers: BTreeMap::new(),
            parameters: BTreeMap::new(),
        }
    }

    /// A stack whose one entry is `manifests.all`.
    pub fn of_manifests(name: Name, environment: Environment, source: ManifestSource) -> Self {
        let mut stack = Self::new(name, environment);
        stack.entries.manifests.extend(Name::closest("all").map(|all| (all, Manifests::new(source, Span::default()))));
        stack
    }

    pub fn deployment(&self) -> Deployment {
        Deployment { stack: self.name.clone(), environment: self.environment.name.clone() }
    }

    /// Where the objects of a layer go that name no namespace.
    pub fn namespace(&self, layer: Layer) -> String {
        let infra = self.environment.place.infra_namespace.as_ref().filter(|_| layer == Layer::Infra);
        infra
            .or(self.environment.place.namespace.as_ref())
            .cloned()
            .unwrap_or_else(|| self.deployment().default_namespace())
    }
}

/// The classes and providers that every stack has.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    pub classes: BTreeMap<String, Class>,
    pub providers: BTreeMap<String, Provider>,
}

/// Where the stack goes.
#[derive(Debug, Clone)]
pub struct Environment {
    pub name: Name,
    pub target: Located<String>,
    pub place: Place,
    pub protect: bool,
}

/// The settings of an environment that the command line may replace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub infra_context: Option<String>,
    pub infra_namespace: Option<String>,
    pub registry: Option<String>,
    pub pull_secret: Option<String>,
    /// The user to act as on a cluster.
    pub impersonate: Option<String>,
}

impl Place {
    /// The setting that an environment has under `key`.
    pub fn setting(&self, key: &str) -> Option<&str> {
        let value = match key {
            "context" => &self.context,
            "namespace" => &self.namespace,
            "infraContext" => &self.infra_context,
            "infraNamespace" => &self.infra_namespace,
            "registry" => &self.registry,
            "pullSecret" => &self.pull_secret,
            _ => &None,
        };
        value.as_deref()
    }
}

/// What a stack declares, or what a provider brings along for each resource.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Entries {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<Name, SecretEntry>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<Name, Volume>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<Name, Resource>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<Name, Job>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<Name, Service>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub manifests: BTreeMap<Name, Manifests>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ops: BTreeMap<Name, OwnOp>,
    /// Entries that are declared but not there, so that a reference to one gets the right error, or no second one.
    #[serde(skip)]
    pub omitted: BTreeMap<(Kind, String), Omission>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    /// Its `only` leaves out this target.
    OtherTarget,
    /// It has a problem that is already reported.
    Invalid,
}

impl Entries {
    pub fn names(&self, kind: Kind) -> Vec<&Name> {
        match kind {
            Kind::Secrets => self.secrets.keys().collect(),
            Kind::Volumes => self.volumes.keys().collect(),
            Kind::Resources => self.resources.keys().collect(),
            Kind::Jobs => self.jobs.keys().collect(),
            Kind::Ops => self.ops.keys().collect(),
            Kind::Manifests => self.manifests.keys().collect(),
            Kind::Services => self.services.keys().collect(),
        }
    }

    /// The declared name that equals `name`.
    pub fn find(&self, kind: Kind, name: &str) -> Option<&Name> {
        match kind {
            Kind::Secrets => self.secrets.get_key_value(name).map(|(name, _)| name),
            Kind::Volumes => self.volumes.get_key_value(name).map(|(name, _)| name),
            Kind::Resources => self.resources.get_key_value(name).map(|(name, _)| name),
            Kind::Manifests => self.manifests.get_key_value(name).map(|(name, _)| name),
            Kind::Ops => self.ops.get_key_value(name).map(|(name, _)| name),
            Kind::Jobs => self.jobs.get_key_value(name).map(|(name, _)| name),
            Kind::Services => self.services.get_key_value(name).map(|(name, _)| name),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct SecretEntry {
    /// Its file is a `.env` file, and it is this variable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(flatten)]
    pub source: SecretSource,
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    Env(Located<String>),
    File(Located<String>),
    Command(Located<Vec<String>>),
    Generate { bytes: u32, format: SecretFormat },
}

#[derive(Debug, Clone, Serialize)]
pub struct Volume {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<Located<Name>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Template>,
    #[serde(skip_serializing_if = "is_default")]
    pub protect: bool,
    #[serde(flatten)]
    pub blocks: Blocks,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Debug, Clone, Serialize)]
pub struct Resource {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<Located<Name>>,
    pub class: Located<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Located<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with: Option<Data>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, Located<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Located<EntryId>>,
    #[serde(skip_serializing_if = "is_default")]
    pub protect: bool,
    #[serde(skip)]
    pub span: Span,
}

/// An entry of `ops`, for whichever executor serves its type.
#[derive(Debug, Clone, Serialize)]
pub struct OwnOp {
    #[serde(rename = "type")]
    pub op_type: Located<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Data>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Located<EntryId>>,
    #[serde(skip_serializing_if = "is_default")]
    pub protect: bool,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "seconds")]
    pub timeout: Option<Duration>,
    #[serde(skip)]
    pub span: Span,
}

/// The blocks named for targets, such as `docker:`.
pub type Blocks = BTreeMap<String, Data>;

/// What services and jobs share.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    #[serde(flatten)]
    pub main: Container,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub init: Vec<NamedContainer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sidecars: Vec<NamedContainer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Located<EntryId>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<Located<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Located<EntryId>>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "seconds")]
    pub stop_timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "seconds")]
    pub timeout: Option<Duration>,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Debug, Clone, Serialize)]
pub struct Service {
    #[serde(flatten)]
    pub workload: Workload,
    /// In the order written: the first TCP port is the default probe.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "ports_by_name")]
    pub ports: Vec<Port>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<Probe>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Probe>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Located<u32>>,
}

fn ports_by_name<S: Serializer>(ports: &[Port], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(ports.iter().map(|port| (&port.name, port)))
}

#[derive(Debug, Clone, Serialize)]
pub struct Job {
    #[serde(flatten)]
    pub workload: Workload,
    #[serde(skip_serializing_if = "is_default")]
    pub manual: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct NamedContainer {
    pub name: Name,
    #[serde(flatten)]
    pub container: Container,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Container {
    /// None after a reported problem.
    #[serde(flatten)]
    pub image: Option<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<Vec<Template>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<Template>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workdir: Option<Template>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Template>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Template>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub mounts: BTreeMap<String, Located<Mount>>,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub requests: Amounts,
    #[serde(flatten)]
    pub blocks: Blocks,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Image {
    Image(Template),
    Build(Build),
}

#[derive(Debug, Clone, Serialize)]
pub struct Build {
    pub context: Located<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dockerfile: Option<Located<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Template>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, Template>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Amounts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Template>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Template>,
}

impl Amounts {
    fn is_empty(&self) -> bool {
        self.cpu.is_none() && self.memory.is_none()
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Mount {
    Volume {
        volume: Located<String>,
        #[serde(rename = "readOnly", skip_serializing_if = "is_default")]
        read_only: bool,
    },
    File {
        file: Template,
    },
    Text {
        text: Template,
    },
    Secret {
        secret: Located<String>,
    },
    Temporary {
        temporary: bool,
    },
}

#[derive(Debug, Clone, Serialize)]
pub struct Port {
    #[serde(skip)]
    pub name: Name,
    pub port: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Protocol,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publish: Option<Located<std::net::SocketAddr>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Ingress>,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Probe {
    Http {
        http: Template,
        #[serde(skip_serializing_if = "Option::is_none")]
        port: Option<Located<String>>,
    },
    Tcp {
        tcp: Located<String>,
    },
    Exec {
        exec: Vec<Template>,
    },
    Running {
        running: bool,
    },
    Healthcheck {
        healthcheck: bool,
    },
}

/// A typed set of outputs.
#[derive(Debug, Clone, Serialize)]
pub struct Class {
    pub outputs: BTreeMap<String, crate::spec::OutputType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Located<String>>,
    #[serde(skip)]
    pub span: Span,
}

/// A way to make resources of one class.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    pub class: Located<String>,
    /// The JSON Schema of a resource's `with`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with: Option<Located<Json>>,
    /// Keys of `with` that cannot change once the resource exists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub immutable: Vec<Located<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, Input>,
    /// The input that holds all of a resource's data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_in: Option<Located<String>>,
    #[serde(flatten)]
    pub entries: Entries,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepare: Option<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ensure: Option<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete: Option<Step>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Template>,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Debug, Clone, Serialize)]
pub struct Input {
    pub class: Located<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Located<Name>>,
}

/// A provider's one-off container, or its program on this machine.
#[derive(Debug, Clone, Serialize)]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<Vec<Template>>,
    #[serde(skip)]
    pub span: Span,
    #[serde(flatten)]
    pub container: Container,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "seconds")]
    pub timeout: Option<Duration>,
}
