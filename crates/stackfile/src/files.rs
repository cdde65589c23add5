//! Reads the files that a stack copies into containers, and digests its build contexts.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use shipway_context::Context;
use shipway_schema::{Blob, Blobs, BuildSource, Digest, Problem, Span, Tree, TreeFile};
use walkdir::WalkDir;

use crate::limits::read_bytes;

/// The most bytes that a stack's copied files may come to. They are kept in its state.
pub const FILES_LIMIT: u64 = 32 << 20;
const MOST_FILES: usize = 20_000;
const OWNER_MAY_EXECUTE: u32 = 0o100;

/// Collects files' contents, up to a limit on all of them together.
pub struct FileReader<'a> {
    folder: &'a Path,
    withheld: Vec<PathBuf>,
    bytes: u64,
    count: usize,
    pub blobs: Blobs,
}

impl<'a> FileReader<'a> {
    /// Paths are relative to `folder`. The `withheld` files hold secrets, and are never copied.
    pub fn new(folder: &'a Path, withheld: &[String]) -> Self {
        let withheld = withheld.iter().filter_map(|file| folder.join(file).canonicalize().ok()).collect();
        Self { folder, withheld, bytes: 0, count: 0, blobs: Blobs::new() }
    }

    pub fn read(&mut self, path: &str, span: Span) -> Result<Tree, Box<Problem>> {
        self.tree(&self.folder.join(path)).map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::FileTooLarge => "build large files into an image",
                io::ErrorKind::InvalidInput => "mount the secret with { secret: NAME }",
                _ => "the path is relative to the stack file",
            };
            Box::new(Problem::new(span, format!("cannot copy {path:?}: {error}")).hint(hint))
        })
    }

    fn tree(&mut self, path: &Path) -> io::Result<Tree> {
        if path.metadata()?.is_dir() {
            return self.files_below(path).map(Tree::Folder);
        }
        match self.file(path)? {
            Some(file) => Ok(Tree::File(file)),
            None => Err(io::Error::new(io::ErrorKind::InvalidInput, "it holds a secret")),
        }
    }

    fn files_below(&mut self, root: &Path) -> io::Result<BTreeMap<String, TreeFile>> {
        let mut files = BTreeMap::new();
        // Links are followed, since what they point to is not in the container.
        let walk = WalkDir::new(root).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
            let entry = entry?;
            if !entry.file_type().is_file() {
                continue;
            }
            let Some(relative) = entry.path().strip_prefix(root).ok().and_then(Path::to_str) else {
                return Err(io::Error::other(format!("the name {:?} is not UTF-8", entry.file_name())));
            };
            if let Some(file) = self.file(entry.path())? {
                files.insert(relative.to_owned(), file);
            }
        }
        Ok(files)
    }

    /// Gives `None` for a file that is withheld.
    fn file(&mut self, path: &Path) -> io::Result<Option<TreeFile>> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is neither a file nor a folder"));
        }
        if !self.withheld.is_empty() && self.withheld.contains(&path.canonicalize()?) {
            return Ok(None);
        }
        self.bytes += metadata.len();
        self.count += 1;
        if self.bytes > FILES_LIMIT || self.count > MOST_FILES {
            let limit = format!("a stack copies at most {} MiB in {MOST_FILES} files", FILES_LIMIT >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        let bytes = read_bytes(path, FILES_LIMIT)?;
        let digest = Digest::of(&bytes);
        self.blobs.insert(digest.clone(), Blob(bytes.into()));
        Ok(Some(TreeFile { digest, executable: metadata.permissions().mode() & OWNER_MAY_EXECUTE != 0 }))
    }
}

/// The digest of a build's context and Dockerfile.
pub fn digest_build(
    folder: &Path,
    source: &BuildSource,
    withheld: &[String],
    span: Span,
) -> Result<Digest, Box<Problem>> {
    Context::read(folder, source, withheld).and_then(|context| context.digest()).map_err(|error| {
        let problem = Problem::new(span, format!("cannot build {:?}: {error}", source.context));
        Box::new(problem.hint("the context is relative to the stack file, and the Dockerfile to the context"))
    })
}
