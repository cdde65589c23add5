//! A build context, and what tells whether it has changed.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};
use shipway_schema::{BuildSource, Digest};

use crate::archive;
use crate::error::{Error, unreadable};
use crate::ignore::Ignore;
use crate::listing::{Item, list};

/// The files that a build can see.
pub struct Context {
    root: PathBuf,
    /// Each folder comes before its content.
    items: Vec<Item>,
    dockerfile: String,
}

impl Context {
    /// Lists the context. `source` and `withheld`, the files to leave out whatever the rules say, are relative to `folder`.
    pub fn read(folder: &Path, source: &BuildSource, withheld: &[String]) -> Result<Self, Error> {
        let root = folder.join(&source.context);
        let root = root.canonicalize().map_err(unreadable(&root))?;
        let dockerfile_path = root.join(&source.dockerfile);
        let dockerfile = fs::read_to_string(&dockerfile_path).map_err(unreadable(&dockerfile_path))?;
        let ignore = Ignore::read(&root, &dockerfile_path)?;
        let withheld: Vec<_> = withheld.iter().filter_map(|file| folder.join(file).canonicalize().ok()).collect();
        let items = list(&root, &ignore, &withheld)?;
        Ok(Self { root, items, dockerfile })
    }

    pub fn dockerfile(&self) -> &str {
        &self.dockerfile
    }

    /// Covers the Dockerfile, and each item's path, content and whether it is executable.
    ///
    /// Two checkouts of one commit differ in times, owners, other mode bits and `.git`, so those are left out.
    pub fn digest(&self) -> Result<Digest, Error> {
        let mut parts = vec![self.dockerfile.as_bytes().to_vec()];
        let mut buffer = vec![0; 1 << 16];
        for item in self.items_outside_git() {
            let on_disk = self.root.join(&item.path);
            parts.push(item.path.as_os_str().as_bytes().to_vec());
            parts.push(fingerprint(item, &on_disk, &mut buffer).map_err(unreadable(&on_disk))?);
        }
        Ok(Digest::of_parts(parts))
    }

    /// Feeds `hasher` what changes when a file is saved, without reading any.
    pub fn stamp(&self, hasher: &mut impl Hasher) {
        self.dockerfile.hash(hasher);
        for file in self.items_outside_git().filter(|item| !item.metadata.is_dir()) {
            file.path.hash(hasher);
            file.metadata.len().hash(hasher);
            file.metadata.modified().ok().hash(hasher);
            file.mode().hash(hasher);
        }
    }

    /// The folders in which a change can change the context.
    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let subfolders = self.items_outside_git().filter(|item| item.metadata.is_dir());
        subfolders.map(|folder| self.root.join(&folder.path)).chain([self.root.clone()])
    }

    /// Writes the context as a tar archive, with `dockerfile` as the file named [`DOCKERFILE`](archive::DOCKERFILE).
    pub fn write_archive(&self, dockerfile: &str, out: impl Write) -> Result<(), Error> {
        archive::write(&self.root, &self.items, dockerfile, out)
    }

    fn items_outside_git(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| !item.is_in_git_folder())
    }
}

/// What stands for an item's content in the context's digest.
fn fingerprint(item: &Item, on_disk: &Path, buffer: &mut [u8]) -> io::Result<Vec<u8>> {
    if item.metadata.is_dir() {
        Ok(Vec::new())
    } else if item.metadata.is_symlink() {
        let target = fs::read_link(on_disk)?;
        Ok([b"link ", target.as_os_str().as_bytes()].concat())
    } else {
        let digest = digest_file(on_disk, buffer)?;
        Ok(format!("{:o} {digest}", item.mode()).into_bytes())
    }
}

fn digest_file(path: &Path, buffer: &mut [u8]) -> io::Result<Digest> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    loop {
        match file.read(buffer)? {
            0 => return Ok(hasher.into()),
            read => hasher.update(&buffer[..read]),
        }
    }
}

#[cfg(test)]
mod tests;
