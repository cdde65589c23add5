//! The specs of the ops that the planner emits.
//!
//! The planner writes each with [`Expr`](crate::Expr) for `V` and `D`. Executors read them resolved, with [`Text`]
//! and [`Json`]. They are stored in the state, so a field is only ever added with a default that is not written.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::written::is_default;
use crate::{BuildSource, Digest, Json, Name, Text, Tree, Vcs};

/// The op types that the planner emits. Others may be registered beside them.
pub mod op_type {
    pub const APPLY_OBJECT: &str = "apply-object";
    pub const BUILD_IMAGE: &str = "build-image";
    pub const CAPTURE_OUTPUT: &str = "capture-output";
    pub const CAPTURE_SERVER_CONFIG: &str = "capture-server-config";
    pub const ENSURE_IMAGE: &str = "ensure-image";
    pub const ENSURE_NAMESPACE: &str = "ensure-namespace";
    pub const ENSURE_NETWORK: &str = "ensure-network";
    pub const ENSURE_RUNTIME_CONFIG: &str = "ensure-runtime-config";
    pub const ENSURE_SECRET: &str = "ensure-secret";
    pub const ENSURE_SERVICE: &str = "ensure-service";
    pub const ENSURE_VOLUME: &str = "ensure-volume";
    pub const INVOKE_PROVIDER: &str = "invoke-provider";
    pub const PREPARE_PROVIDER: &str = "prepare-provider";
    pub const RUN_JOB: &str = "run-job";
}

/// The names of the outputs that ops pass to each other.
pub mod output {
    /// Of a secret, or of one of the stack's outputs.
    pub const VALUE: &str = "value";
    /// Of a volume or a runtime config: its name in the target.
    pub const NAME: &str = "name";
    /// Of an image: what to run it by.
    pub const REFERENCE: &str = "reference";
    /// Of an image: changes when its content does.
    pub const ID: &str = "id";
    /// Of a service: its [`Server`](super::Server).
    pub const SERVER: &str = "server";
    /// Of a volume or a resource: changes when it is made anew, and so has lost what it held. No class can declare it.
    pub const INSTANCE: &str = ".instance";
}

/// Where every container finds its runtime config.
pub const CONFIG_FOLDER: &str = "/shipway/config";
/// Where a provider's step finds the files that its `with` names.
pub const STEP_FILES_FOLDER: &str = "/shipway/files";

/// `ensure-network`: the place in which the deployment's containers find each other.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct NetworkSpec {}

/// `ensure-secret`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretSpec {
    pub bytes: u32,
    pub format: SecretFormat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SecretFormat {
    #[default]
    Hex,
    Base64,
    Base32,
}

/// `ensure-volume`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct VolumeSpec<D = Json> {
    pub name: Name,
    /// In bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// The block named for the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<D>,
}

/// `ensure-image`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ImageSpec {
    pub reference: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// What it stood for in a saved plan or an earlier revision, and must stand for again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<ImageRef<String>>,
}

/// `build-image`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BuildSpec {
    /// For the image's name. It is no part of the build's identity.
    pub name: Name,
    #[serde(flatten)]
    pub source: BuildSource,
    /// Of the context and the Dockerfile.
    pub content: Digest,
    /// Secrets' files, relative to the stack's folder. They are left out of the context.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// What it gave for a saved plan or an earlier revision. Nothing is built then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<ImageRef<String>>,
}

impl BuildSpec {
    /// Equal for builds that would make the same image, on any machine.
    pub fn identity(&self, platform: &str) -> Digest {
        let fixed =
            [self.content.as_str(), self.target.as_deref().unwrap_or(""), self.platform.as_deref().unwrap_or(platform)];
        Digest::of_parts(fixed.into_iter().chain(self.args.iter().flat_map(|(key, value)| [key.as_str(), value])))
    }
}

/// `capture-server-config`, and an entry of `runtime.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Server {
    pub name: Name,
    pub host: Name,
    pub ports: BTreeMap<Name, u16>,
}

/// `capture-output`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OutputSpec<D = Json> {
    #[serde(default)]
    pub value: Option<D>,
}

/// `ensure-runtime-config`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RuntimeConfigSpec<D = Json> {
    /// The service or job.
    pub name: Name,
    pub runtime: D,
    pub resources: D,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vcs: Option<Vcs>,
}

/// `ensure-service`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ServiceSpec<V: Default = Text, D: Default = Json> {
    #[serde(flatten)]
    pub workload: WorkloadSpec<V, D>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ports: BTreeMap<Name, PortSpec>,
    /// None means that the process must stay up for a while.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<ProbeSpec<V>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<ProbeSpec<V>>,
    /// With no `ready`, the image's own HEALTHCHECK is its probe, where the target has that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asks_image: bool,
    /// None leaves the number to the target: one, or what an autoscaler has set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
}

/// `run-job`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct JobSpec<V: Default = Text, D: Default = Json> {
    #[serde(flatten)]
    pub workload: WorkloadSpec<V, D>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub manual: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The instance of each resource that it uses. When one is made anew, the job runs again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub instances: BTreeMap<String, V>,
}

/// Containers that run together, with one network address and the same temporary folders.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadSpec<V: Default = Text, D: Default = Json> {
    pub name: Name,
    #[serde(flatten)]
    pub main: ContainerSpec<V, D>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init: Vec<NamedContainerSpec<V, D>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sidecars: Vec<NamedContainerSpec<V, D>>,
    /// The name of its runtime config.
    pub config: V,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_timeout_ms: Option<u64>,
}

impl<V: Default, D: Default> WorkloadSpec<V, D> {
    /// The main container, the init containers and the sidecars.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerSpec<V, D>> {
        [&self.main].into_iter().chain(self.init.iter().chain(&self.sidecars).map(|named| &named.container))
    }

    pub fn has_volume(&self) -> bool {
        self.containers().any(|container| !container.volumes.is_empty())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct NamedContainerSpec<V: Default = Text, D: Default = Json> {
    pub name: Name,
    #[serde(flatten)]
    pub container: ContainerSpec<V, D>,
}

/// One container. The maps of mounts are keyed by path. Only `env` and `texts` hold secrets.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ContainerSpec<V: Default = Text, D: Default = Json> {
    pub image: ImageRef<V>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<Vec<V>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<V>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, V>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<String, VolumeMount<V>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Tree>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub texts: BTreeMap<String, V>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub temporary: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: AmountsSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: AmountsSpec,
    /// The block named for the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<D>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ImageRef<V = Text> {
    pub reference: V,
    pub id: V,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct VolumeMount<V = Text> {
    pub name: V,
    pub instance: V,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AmountsSpec {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub millicpus: Option<u64>,
    /// In bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PortSpec {
    pub port: u16,
    #[serde(default, skip_serializing_if = "is_default")]
    pub protocol: Protocol,
    /// Port 0 is any free one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publish: Option<SocketAddr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Ingress>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ingress {
    pub host: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// `true`, or the name of the Secret that holds the certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProbeSpec<V = Text> {
    Http { port: u16, path: String },
    Tcp { port: u16 },
    Exec(Vec<V>),
}

/// `invoke-provider`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ProviderSpec<V: Default = Text, D: Default = Json> {
    pub name: Name,
    pub id: String,
    pub class: String,
    pub provider: String,
    /// The class's outputs.
    pub types: BTreeMap<String, OutputType>,
    pub with: D,
    /// The values of the keys of `with` that cannot change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub immutable: BTreeMap<String, V>,
    /// The resource that each input is bound to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bindings: BTreeMap<String, String>,
    /// The outputs of each input.
    pub inputs: D,
    /// The instance of each input, and of each volume and resource that the provider brings along.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub instances: BTreeMap<String, V>,
    /// Whether the provider brings along anything that holds data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub brings_data: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ensure: Option<StepSpec<V, D>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delete: Option<StepSpec<V, D>>,
    /// The names of the outputs that the provider declares. The rest come from the step's result.
    pub declared: BTreeSet<String>,
    /// Their values, without those that are absent.
    pub outputs: BTreeMap<String, D>,
    /// What its `prepare` step gave, by the digest of all that the step was given.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prepared: BTreeMap<Digest, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// `prepare-provider`. It runs before there is a plan, and its output `value` is its result.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PrepareSpec<V: Default = Text, D: Default = Json> {
    pub name: Name,
    pub request: String,
    pub step: StepSpec<V, D>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StepSpec<V: Default = Text, D: Default = Json> {
    /// Its entrypoint runs on this machine, and it has no image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub local: bool,
    #[serde(flatten)]
    pub container: ContainerSpec<V, D>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

/// The type of a class's output: `string`, `integer`, `boolean` or `secret`, with `?` if it may be absent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct OutputType {
    pub base: BaseType,
    pub optional: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, JsonSchema)]
pub enum BaseType {
    String,
    Integer,
    Boolean,
    Secret,
}

impl BaseType {
    pub const ALL: [Self; 4] = [Self::String, Self::Integer, Self::Boolean, Self::Secret];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Boolean => "boolean",
            Self::Secret => "secret",
        }
    }

    /// Reads text as this type.
    pub fn parse(self, text: &str) -> Option<Json> {
        match self {
            Self::String | Self::Secret => Some(text.into()),
            Self::Integer => text.parse::<i64>().ok().map(Json::from),
            Self::Boolean => text.parse::<bool>().ok().map(Json::from),
        }
    }
}

impl TryFrom<String> for OutputType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.strip_suffix('?').unwrap_or(&text);
        let base = BaseType::ALL.into_iter().find(|base| base.as_str() == name);
        let base = base.ok_or("the types are string, integer, boolean and secret; add ? to one that may be absent")?;
        Ok(Self { base, optional: text.ends_with('?') })
    }
}

impl From<OutputType> for String {
    fn from(of: OutputType) -> Self {
        format!("{}{}", of.base.as_str(), if of.optional { "?" } else { "" })
    }
}
