//! `shipway.lock`: the digest of each package that a local file names.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::json;
use shipway_exec::{Error, Result, ResultExt};

pub(crate) const FILE: &str = "shipway.lock";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LockFile {
    format: u32,
    pub packages: BTreeMap<String, Pin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub digest: String,
    /// Its repository has all its images, since it was copied there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bundled: bool,
}

impl LockFile {
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |why: String| Error::refused(format!("cannot read {}: {why}", path.display()));
        let text = match shipway_stackfile::read_text(path, shipway_stackfile::MOST_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text.map_err(|error| refuse(error.to_string()))?,
        };
        match serde_json::from_str::<Self>(text.trim_start_matches('\u{feff}')) {
            Ok(lock) if lock.format > 1 => {
                Err(refuse(format!("it has format {}", lock.format)).hint("upgrade Shipway"))
            }
            read => read.map_err(|error| {
                refuse(error.to_string()).hint("after a merge conflict, delete it and run `shipway package resolve`")
            }),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let (draft, text) = (
            path.with_extension(format!("lock.{}", std::process::id())),
            format!("{:#}\n", json!(Self { format: 1, ..self.clone() })),
        );
        fs::write(&draft, text).and_then(|()| fs::rename(draft, path)).cannot(format!("write {}", path.display()))
    }
}
