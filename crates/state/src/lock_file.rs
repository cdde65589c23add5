//! `shipway.lock`: the digest of each package that a local file names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Format, FormatError};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LockFile {
    format: u32,
    /// By what a `from` says.
    pub packages: BTreeMap<String, Pin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub digest: String,
    /// Its repository has all its images, since it was copied there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bundled: bool,
}

impl LockFile {
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let lock: Self = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(FormatError::damaged)?;
        Format::LOCK_FILE.admit(lock.format)?;
        Ok(lock)
    }

    pub fn to_text(&self) -> String {
        format!("{:#}\n", json!(Self { format: Format::LOCK_FILE.0, ..self.clone() }))
    }
}
