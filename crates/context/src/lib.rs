//! Build contexts: what `.dockerignore` leaves of a folder, its digest, and its archive.

mod ignore;

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};
use shipway_schema::{BuildSource, Digest};
use walkdir::WalkDir;

use crate::ignore::Ignore;

/// The Dockerfile's name in the archive. It may come from outside the context, or be ignored there.
pub const DOCKERFILE: &str = ".shipway.dockerfile";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("line {line} of {} is not a pattern: {reason}", path.display())]
    Pattern { path: PathBuf, line: usize, reason: String },
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Read { path: path.to_owned(), source }
}

type Item = (PathBuf, fs::Metadata);

/// The files that a build can see.
pub struct Context {
    root: PathBuf,
    /// Relative to `root`, each folder before its content.
    items: Vec<Item>,
    dockerfile: String,
}

impl Context {
    /// Lists the context. `source` and `withheld`, the files to leave out whatever the rules say, are relative to `folder`.
    pub fn read(folder: &Path, source: &BuildSource, withheld: &[String]) -> Result<Self, Error> {
        let root = folder.join(&source.context);
        let root = root.canonicalize().map_err(at(&root))?;
        let dockerfile_path = root.join(&source.dockerfile);
        let dockerfile = fs::read_to_string(&dockerfile_path).map_err(at(&dockerfile_path))?;
        let ignore = read_ignore(&root, &dockerfile_path)?;
        let withheld: Vec<_> = withheld.iter().filter_map(|file| folder.join(file).canonicalize().ok()).collect();

        let mut items = Vec::new();
        // For each folder above the current item: the rule that decides it, and the folder if it is not yet listed.
        let mut above: Vec<(Option<usize>, Option<Item>)> = Vec::new();
        let mut walk = WalkDir::new(&root).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(|error| Error::Read {
                path: error.path().unwrap_or(&root).to_owned(),
                source: error.into(),
            })?;
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path()).to_owned();
            above.truncate(entry.depth() - 1);
            let rule = ignore.last_match(&path).max(above.last().and_then(|(rule, _)| *rule));
            let kind = entry.file_type();
            let excluded = ignore.excludes(rule) || withheld.iter().any(|file| file == entry.path());
            if excluded && kind.is_dir() && !ignore.may_include_below(&path.to_string_lossy(), rule) {
                walk.skip_current_dir();
                continue;
            }
            if !kind.is_dir() && (excluded || !(kind.is_file() || kind.is_symlink())) {
                continue;
            }
            let mut item = Some((path, entry.metadata().map_err(|error| at(entry.path())(error.into()))?));
            if !excluded {
                items.extend(above.iter_mut().filter_map(|(_, unlisted)| unlisted.take()).chain(item.take()));
            }
            if kind.is_dir() {
                above.push((rule, item));
            }
        }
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
        for (path, metadata) in self.items.iter().filter(|(path, _)| !path.iter().any(|step| step == ".git")) {
            let full = self.root.join(path);
            let content = if metadata.is_dir() {
                Ok(Vec::new())
            } else if metadata.is_symlink() {
                fs::read_link(&full).map(|target| [b"link ", target.as_os_str().as_bytes()].concat())
            } else {
                digest_file(&full, &mut buffer).map(|digest| format!("{:o} {digest}", mode(metadata)).into_bytes())
            };
            parts.extend([path.as_os_str().as_bytes().to_vec(), content.map_err(at(&full))?]);
        }
        Ok(Digest::of_parts(parts))
    }

    /// Feeds `hasher` what changes when a file is saved, without reading any.
    pub fn stamp(&self, hasher: &mut impl Hasher) {
        self.dockerfile.hash(hasher);
        for (path, metadata) in
            self.items.iter().filter(|(path, metadata)| !metadata.is_dir() && !path.iter().any(|step| step == ".git"))
        {
            (path, metadata.len(), metadata.modified().ok(), mode(metadata)).hash(hasher);
        }
    }

    /// The folders in which a change can change the context.
    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let below =
            self.items.iter().filter(|(path, metadata)| metadata.is_dir() && !path.iter().any(|step| step == ".git"));
        below.map(|(path, _)| self.root.join(path)).chain([self.root.clone()])
    }

    /// Writes the context as a tar archive, with `dockerfile` as the file named [`DOCKERFILE`].
    pub fn write_archive(&self, dockerfile: &str, out: impl Write) -> Result<(), Error> {
        let mut archive = tar::Builder::new(out);
        for (path, metadata) in self.items.iter().filter(|(path, _)| path != Path::new(".dockerignore")) {
            let full = self.root.join(path);
            let mut header = header(mode(metadata), metadata.len());
            // BuildKit takes a file whose size and time are unchanged for the one that it has already.
            header.set_mtime(std::os::unix::fs::MetadataExt::mtime(metadata).max(0) as u64);
            let appended = if metadata.is_file() {
                File::open(&full).and_then(|file| archive.append_data(&mut header, path, file.take(metadata.len())))
            } else if metadata.is_dir() {
                header.set_size(0);
                header.set_entry_type(tar::EntryType::Directory);
                archive.append_data(&mut header, path, io::empty())
            } else {
                header.set_size(0);
                header.set_entry_type(tar::EntryType::Symlink);
                fs::read_link(&full).and_then(|target| archive.append_link(&mut header, path, target))
            };
            appended.map_err(at(&full))?;
        }
        // The rules are applied already. These keep `COPY .` from taking the two files that are added here.
        let rules = format!("{DOCKERFILE}\n.dockerignore\n");
        for (name, text) in [(DOCKERFILE, dockerfile), (".dockerignore", &rules)] {
            archive
                .append_data(&mut header(0o644, text.len() as u64), name, text.as_bytes())
                .map_err(at(&self.root))?;
        }
        archive.finish().map_err(at(&self.root))
    }
}

/// The Dockerfile's own ignore file if it has one, else the context's.
fn read_ignore(root: &Path, dockerfile: &Path) -> Result<Ignore, Error> {
    let own = dockerfile.with_added_extension("dockerignore");
    let path = if own.exists() { own } else { root.join(".dockerignore") };
    let text = if path.exists() { fs::read_to_string(&path).map_err(at(&path))? } else { String::new() };
    Ignore::parse(&text).map_err(|(line, reason)| Error::Pattern { path, line, reason })
}

/// The mode that git would give, so that the image depends on nothing that the digest leaves out.
fn mode(metadata: &fs::Metadata) -> u32 {
    if metadata.is_dir() || metadata.permissions().mode() & 0o100 != 0 { 0o755 } else { 0o644 }
}

fn header(mode: u32, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(size);
    header
}

fn digest_file(path: &Path, buffer: &mut [u8]) -> io::Result<Digest> {
    let (mut file, mut hasher) = (File::open(path)?, Sha256::new());
    loop {
        match file.read(buffer)? {
            0 => return Ok(hasher.into()),
            read => hasher.update(&buffer[..read]),
        }
    }
}

#[cfg(test)]
mod tests;
