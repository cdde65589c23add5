//! The `docker:` block of a volume.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use shipway_exec::Result;
use shipway_schema::spec::VolumeSpec;

use crate::options::block;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub(crate) struct VolumeOptions {
    pub driver: Option<String>,
    pub driver_opts: HashMap<String, String>,
    // A volume that another tool has made for the same data.
    pub adopts: Option<String>,
    pub compose_project: Option<String>,
}

impl VolumeOptions {
    pub fn of(spec: &VolumeSpec) -> Result<Self> {
        block::read(spec.options.as_ref())
    }
}
