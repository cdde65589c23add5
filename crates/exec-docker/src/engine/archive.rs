//! The tar archives in which the engine takes and gives files.

use std::collections::BTreeMap;
use std::io::{self, Read};

use shipway_exec::{Result, ResultExt};
use tar::EntryType;

/// The content of regular files, by their paths.
pub(crate) type FileContents = BTreeMap<String, Vec<u8>>;

/// Things to write, in order. Each replaces what stands at its path, except that two folders merge.
#[derive(Default)]
pub(crate) struct Archive(Vec<ArchiveEntry>);

struct ArchiveEntry {
    path: String,
    kind: EntryType,
    mode: u32,
    content: Vec<u8>,
}

impl Archive {
    pub fn file(&mut self, path: impl Into<String>, mode: u32, content: impl Into<Vec<u8>>) -> &mut Self {
        self.0.push(ArchiveEntry { path: path.into(), kind: EntryType::Regular, mode, content: content.into() });
        self
    }

    pub fn folder(&mut self, path: impl Into<String>, mode: u32) -> &mut Self {
        self.0.push(ArchiveEntry { path: path.into(), kind: EntryType::Directory, mode, content: Vec::new() });
        self
    }

    /// The API cannot delete. A link to nothing takes the place of what was there, and reads as absent.
    pub fn erase(&mut self, path: impl Into<String>) -> &mut Self {
        self.0.push(ArchiveEntry { path: path.into(), kind: EntryType::Symlink, mode: 0o777, content: Vec::new() });
        self
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An error calls the content `what`.
    pub fn pack(&self, what: &str) -> Result<Vec<u8>> {
        self.to_tar().cannot(format_args!("pack {what}"))
    }

    fn to_tar(&self) -> io::Result<Vec<u8>> {
        let now = jiff::Timestamp::now().as_second().max(0) as u64;
        let mut tar = tar::Builder::new(Vec::new());
        for entry in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(entry.kind);
            header.set_mode(entry.mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(now);
            header.set_size(entry.content.len() as u64);
            match entry.kind {
                EntryType::Symlink => tar.append_link(&mut header, &entry.path, ".absent")?,
                _ => tar.append_data(&mut header, &entry.path, entry.content.as_slice())?,
            }
        }
        tar.into_inner()
    }
}

/// The regular files of the archive of `path`. One that is longer than `limit` was cut, so its end may be missing.
pub(crate) fn unpack(tar: &[u8], limit: usize, path: &str) -> Result<FileContents> {
    regular_files(tar, limit).cannot(format_args!("unpack {path}"))
}

fn regular_files(tar: &[u8], limit: usize) -> io::Result<FileContents> {
    let is_cut = tar.len() > limit;
    let mut files = FileContents::new();
    for entry in tar::Archive::new(tar).entries()? {
        if is_cut && entry.is_err() {
            break;
        }
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.insert(entry.path()?.to_string_lossy().into_owned(), content);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_and_erased_paths_read_as_absent() {
        let tar = Archive::default().folder("a", 0o755).file("a/kept", 0o444, "text").erase("a/gone").pack("").unwrap();
        assert_eq!(unpack(&tar, usize::MAX, "a").unwrap(), [("a/kept".to_owned(), b"text".to_vec())].into());
    }

    #[test]
    fn an_archive_may_end_early_only_if_it_was_cut_at_the_limit() {
        let tar = Archive::default().file("long", 0o444, vec![7; 4096]).pack("").unwrap();
        assert_eq!(unpack(&tar[..1024], 1000, "long").unwrap()["long"], [7; 512]);
        assert!(unpack(&tar[..1024], usize::MAX, "long").is_err());
    }
}
