//! Reads and writes `shipway.lock`.

use std::path::Path;
use std::{fs, io};

use shipway_exec::{Error, Result, ResultExt};
use shipway_state::{FormatError, LockFile};

pub(crate) const FILE: &str = "shipway.lock";

/// A file that is not there has no pins.
pub(crate) fn read(path: &Path) -> Result<LockFile> {
    let refuse = |why: String| Error::refused(format!("cannot read {}: {why}", path.display()));
    let text = match shipway_stackfile::read_text(path, shipway_stackfile::MOST_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(LockFile::default()),
        text => text.map_err(|error| refuse(error.to_string()))?,
    };
    LockFile::parse(&text).map_err(|error| match error {
        FormatError::TooNew { .. } => refuse(format!("it {error}")).hint("upgrade Shipway"),
        FormatError::Damaged(why) => {
            refuse(why).hint("after a merge conflict, delete it and run `shipway package resolve`")
        }
    })
}

/// By way of a draft, so that no reader meets half a file.
pub(crate) fn write(lock: &LockFile, path: &Path) -> Result<()> {
    let draft = path.with_extension(format!("lock.{}", std::process::id()));
    let written = fs::write(&draft, lock.to_text()).and_then(|()| fs::rename(draft, path));
    written.cannot(format!("write {}", path.display()))
}
