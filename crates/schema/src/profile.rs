//! What can be told of a target, and of an op type, without reaching anything.
//!
//! The core asks these what it may do, and so never has to know a target by its name.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use crate::Json;
use crate::manifest::ObjectSpec;
use crate::spec::{ImageSpec, OutputSpec, SecretSpec, VolumeSpec, op_type, output};

/// A target, as stack files and the planner see it.
#[derive(Debug, Clone)]
pub struct TargetProfile {
    /// What `target:` says, and the key of its blocks.
    pub name: &'static str,
    pub capabilities: Capabilities,
    /// The JSON Schema of its block on a container.
    pub container_schema: Json,
    /// The JSON Schema of its block on a volume.
    pub volume_schema: Json,
}

impl TargetProfile {
    /// A target that has the default capabilities, and takes any block.
    pub fn plain(name: &'static str) -> Self {
        Self { name, capabilities: Capabilities::default(), container_schema: true.into(), volume_schema: true.into() }
    }

    pub fn find<'a>(profiles: &'a [Self], name: &str) -> Option<&'a Self> {
        profiles.iter().find(|profile| profile.name == name)
    }

    /// What messages call a place of this kind.
    pub fn noun(&self) -> &'static str {
        self.capabilities.noun.unwrap_or(self.name)
    }
}

/// What a target can do beyond running services and jobs. The default claims nothing.
#[derive(Debug, Clone, Default)]
pub struct Capabilities {
    /// What messages call a place of this kind, such as `a cluster`. By default, the target's name.
    pub noun: Option<&'static str>,
    /// It has executors for Kubernetes objects, so a stack may have manifests.
    pub applies_objects: bool,
    /// It can print a plan as documents for other tools.
    pub renders: bool,
    /// It runs providers' `prepare` steps: its own deployments', and with its default settings those of other targets.
    pub runs_prepare_steps: bool,
    /// Its blocks take Compose's keys, so a Compose file needs no adapting to it.
    pub takes_compose_keys: bool,
    /// The settings that an environment must have when it names this target.
    pub required_settings: &'static [RequiredSetting],
    pub contained_keys: ContainedKeys,
}

#[derive(Debug, Clone, Copy)]
pub struct RequiredSetting {
    /// Its key in an environment, such as `context`.
    pub key: &'static str,
    pub hint: &'static str,
}

/// The keys of a target's blocks that cannot reach the host. An untrusted package may use only these.
#[derive(Debug, Clone, Copy, Default)]
pub enum ContainedKeys {
    #[default]
    None,
    Only(&'static [&'static str]),
    All,
}

impl ContainedKeys {
    pub fn has(self, key: &str) -> bool {
        match self {
            Self::None => false,
            Self::Only(keys) => keys.contains(&key),
            Self::All => true,
        }
    }
}

/// An op type that `ops` may use.
#[derive(Debug, Clone)]
pub struct OpType {
    /// The JSON Schema of its spec.
    pub schema: Json,
    pub outputs: &'static [&'static str],
    /// Its executor acts only inside the deployment, so an untrusted package may use it.
    pub is_contained: bool,
    /// The planner emits it too.
    pub is_built_in: bool,
}

impl OpType {
    pub fn of<S: JsonSchema>(outputs: &'static [&'static str]) -> Self {
        let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<S>().into();
        Self { schema, outputs, is_contained: false, is_built_in: false }
    }

    /// Those of the planner's types that make sense in `ops`.
    pub fn built_in() -> BTreeMap<String, Self> {
        let all = [
            (op_type::APPLY_OBJECT, Self::of::<ObjectSpec>(&[])),
            (op_type::CAPTURE_OUTPUT, Self::of::<OutputSpec>(&[output::VALUE])),
            (op_type::ENSURE_IMAGE, Self::of::<ImageSpec>(&[output::REFERENCE, output::ID])),
            (op_type::ENSURE_SECRET, Self::of::<SecretSpec>(&[output::VALUE])),
            (op_type::ENSURE_VOLUME, Self::of::<VolumeSpec>(&[output::NAME])),
        ];
        all.into_iter().map(|(name, known)| (name.to_owned(), Self { is_built_in: true, ..known })).collect()
    }
}
