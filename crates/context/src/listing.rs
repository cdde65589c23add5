//! Lists what the ignore rules leave of a folder.

use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{Error, unreadable};
use crate::ignore::Ignore;

/// A file, a folder or a link.
pub(crate) struct Item {
    /// Relative to the context's root.
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Item {
    pub fn is_in_git_folder(&self) -> bool {
        self.path.iter().any(|step| step == ".git")
    }

    /// The mode that git would give, so that the image depends on nothing that the digest leaves out.
    pub fn mode(&self) -> u32 {
        let is_executable = self.metadata.permissions().mode() & 0o100 != 0;
        if self.metadata.is_dir() || is_executable { 0o755 } else { 0o644 }
    }
}

/// A folder above the item that the walk is at.
struct Ancestor {
    /// The last rule that matches it or a folder above it.
    rule: Option<usize>,
    /// An excluded folder waits here, and is listed only once something below it is.
    unlisted: Option<Item>,
}

/// Each folder comes before its content. `withheld` has absolute paths, which are left out whatever the rules say.
pub(crate) fn list(root: &Path, ignore: &Ignore, withheld: &[PathBuf]) -> Result<Vec<Item>, Error> {
    let mut items = Vec::new();
    let mut ancestors: Vec<Ancestor> = Vec::new();
    let mut walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry
            .map_err(|error| Error::Read { path: error.path().unwrap_or(root).to_owned(), source: error.into() })?;
        let path = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned();
        let kind = entry.file_type();

        ancestors.truncate(entry.depth() - 1);
        let inherited_rule = ancestors.last().and_then(|parent| parent.rule);
        let rule = ignore.last_match(&path).max(inherited_rule);
        let is_excluded = ignore.excludes(rule) || withheld.iter().any(|file| file == entry.path());
        if kind.is_dir() {
            if is_excluded && !ignore.may_include_below(&path.to_string_lossy(), rule) {
                walk.skip_current_dir();
                continue;
            }
        } else if is_excluded || !(kind.is_file() || kind.is_symlink()) {
            continue;
        }

        let metadata = entry.metadata().map_err(|error| unreadable(entry.path())(error.into()))?;
        let item = Item { path, metadata };
        if is_excluded {
            ancestors.push(Ancestor { rule, unlisted: Some(item) });
            continue;
        }
        items.extend(ancestors.iter_mut().filter_map(|ancestor| ancestor.unlisted.take()));
        items.push(item);
        if kind.is_dir() {
            ancestors.push(Ancestor { rule, unlisted: None });
        }
    }
    Ok(items)
}
