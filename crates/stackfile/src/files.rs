//! Reads the files that a stack copies into containers, and digests its build contexts.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use shipway_context::Context;
use shipway_schema::{Blob, Blobs, BuildSource, Digest, Problem, Span, Tree, TreeFile};
use walkdir::WalkDir;

/// The most bytes that a stack's copied files may come to. They are kept in its state.
pub const FILES_LIMIT: u64 = 32 << 20;
const MOST_FILES: usize = 20_000;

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

    fn tree(&mut self, root: &Path) -> io::Result<Tree> {
        if !root.metadata()?.is_dir() {
            let file = self.file(root)?;
            return file
                .map(Tree::File)
                .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "it holds a secret"));
        }
        let mut files = BTreeMap::new();
        // Links are followed, since what they point to is not in the container.
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(|entry| entry.file_name() != ".git")
        {
            let entry = entry?;
            if entry.file_type().is_file() {
                let below = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
                let below =
                    below.ok_or_else(|| io::Error::other(format!("the name {:?} is not UTF-8", entry.file_name())))?;
                files.extend(self.file(entry.path())?.map(|file| (below.to_owned(), file)));
            }
        }
        Ok(Tree::Folder(files))
    }

    fn file(&mut self, path: &Path) -> io::Result<Option<TreeFile>> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is neither a file nor a folder"));
        }
        if !self.withheld.is_empty() && self.withheld.contains(&path.canonicalize()?) {
            return Ok(None);
        }
        (self.bytes, self.count) = (self.bytes + metadata.len(), self.count + 1);
        if self.bytes > FILES_LIMIT || self.count > MOST_FILES {
            let limit = format!("a stack copies at most {} MiB in {MOST_FILES} files", FILES_LIMIT >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        let bytes = crate::read_bytes(path, FILES_LIMIT)?;
        let digest = Digest::of(&bytes);
        self.blobs.insert(digest.clone(), Blob(bytes.into()));
        Ok(Some(TreeFile { digest, executable: metadata.permissions().mode() & 0o100 != 0 }))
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
