//! Reads and writes `shipway.lock`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use shipway_exec::{Error, Result, ResultExt};
use shipway_state::{FormatError, LockFile, Pin};

pub(crate) const FILE: &str = "shipway.lock";

/// A folder's lock file, as it was when the run began.
pub(crate) struct Lock {
    path: PathBuf,
    content: LockFile,
}

impl Lock {
    /// A file that is not there has no pins.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let refuse = |why: String| Error::refused(format!("cannot read {}: {why}", path.display()));
        let content = match shipway_stackfile::read_text(&path, shipway_stackfile::MOST_BYTES) {
            Ok(text) => LockFile::parse(&text).map_err(|error| match error {
                FormatError::TooNew { .. } => refuse(format!("it {error}")).hint("upgrade Shipway"),
                FormatError::Damaged(why) => {
                    refuse(why).hint("after a merge conflict, delete it and run `shipway package resolve`")
                }
            })?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => LockFile::default(),
            Err(error) => return Err(refuse(error.to_string())),
        };
        Ok(Self { path, content })
    }

    pub fn pin(&self, from: &str) -> Option<&Pin> {
        self.content.packages.get(from)
    }

    /// Writes the file with `pins` over its own, if that changes it. Its other pins stay, for other environments.
    pub fn save_with(&self, pins: BTreeMap<String, Pin>) -> Result<()> {
        let mut updated = self.content.clone();
        updated.packages.extend(pins);
        if updated == self.content {
            return Ok(());
        }
        // It is renamed into place, so that no reader meets half a file.
        let draft = self.path.with_extension(format!("lock.{}", std::process::id()));
        let written = fs::write(&draft, updated.to_text()).and_then(|()| fs::rename(draft, &self.path));
        written.cannot(format!("write {}", self.path.display()))
    }
}
