//! What this machine keeps of packages between runs.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use shipway_exec::{Result, ResultExt};
use shipway_registry::Reference;
use shipway_schema::Digest;
use shipway_state::Pin;
use tempfile::TempDir;

use crate::format::hex_digits;
use crate::layout::Layout;

const UNPACKED: &str = "unpacked";

pub(crate) struct Cache {
    folder: PathBuf,
    pub blobs: Layout,
}

impl Cache {
    /// Each set of `credentials` has a cache of its own, so that no run gets a package that it could not pull.
    pub fn new(root: &Path, credentials: Option<&str>) -> Self {
        let mut folder = root.join("packages");
        if let Some(credentials) = credentials {
            folder.push(Digest::of(credentials).as_str());
        }
        Self { blobs: Layout::new(&folder), folder }
    }

    /// What a tag stood for when its registry was last asked.
    pub fn pin(&self, tagged: &Reference) -> Option<Pin> {
        let bytes = fs::read(self.pin_file(tagged)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    pub fn remember_pin(&self, tagged: &Reference, pin: &Pin) {
        try_write(&self.pin_file(tagged), &json!(pin).to_string());
    }

    /// Whether the package's signature has been verified with this key.
    pub fn is_verified(&self, package: &Reference, key: &[u8]) -> bool {
        self.verified_file(package, key).exists()
    }

    pub fn remember_verified(&self, package: &Reference, key: &[u8]) {
        try_write(&self.verified_file(package, key), "");
    }

    /// Where the variant of this digest is, once it is unpacked.
    pub fn unpacked_folder(&self, digest: &str) -> Result<PathBuf> {
        Ok(self.folder.join(UNPACKED).join(hex_digits(digest)?))
    }

    /// A temporary folder, from which a variant can be renamed to its [`Self::unpacked_folder`].
    pub fn staging_folder(&self) -> Result<TempDir> {
        fs::create_dir_all(self.folder.join(UNPACKED)).cannot("write to the cache")?;
        tempfile::tempdir_in(&self.folder).cannot("write to the cache")
    }

    fn pin_file(&self, tagged: &Reference) -> PathBuf {
        self.folder.join("tags").join(Digest::of(tagged.to_string()).as_str())
    }

    fn verified_file(&self, package: &Reference, key: &[u8]) -> PathBuf {
        let name = Digest::of_parts([package.to_string().as_bytes(), key]);
        self.folder.join("verified").join(name.as_str())
    }
}

/// A failure is no error, since this run does not need the file.
fn try_write(file: &Path, text: &str) {
    let _ = fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::write(file, text));
}
