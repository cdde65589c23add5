//! The config of a package in a registry. Its files are layers beside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Format, FormatError};

#[derive(Serialize, Deserialize)]
pub struct PackageConfig {
    format: u32,
    /// The text of its stack file.
    pub stack: String,
    /// For each image's name as written, and each build's key.
    pub images: BTreeMap<String, PackagedImage>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PackagedImage {
    /// None for one that is beside the package, in its own repository.
    pub repository: Option<String>,
    pub digest: String,
}

impl PackageConfig {
    pub fn new(stack: String, images: BTreeMap<String, PackagedImage>) -> Self {
        Self { format: Format::PACKAGE.0, stack, images }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let config: Self = serde_json::from_slice(bytes).map_err(FormatError::damaged)?;
        Format::PACKAGE.admit(config.format)?;
        Ok(config)
    }

    /// The same config gives the same bytes, since a package is known by their digest.
    pub fn to_bytes(&self) -> Vec<u8> {
        json!(self).to_string().into_bytes()
    }
}
