//! A layer: a plain tar archive of regular files, the same bytes for the same content.

use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path};
use std::{fs, io};

use crate::limits::{MAX_BYTES, MAX_FILES};

/// `files` are relative to `folder`, and sorted.
pub(crate) fn pack(folder: &Path, files: &[&str]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for file in files {
        let on_disk = folder.join(file);
        let bytes = shipway_stackfile::read_bytes(&on_disk, MAX_BYTES)?;
        let mut header = tar::Header::new_gnu();
        header.set_mode(normalized_mode(on_disk.metadata()?.permissions().mode()));
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, file, bytes.as_slice())?;
    }
    archive.into_inner()
}

/// It refuses links, so nothing in the folder can lead out of it. `entry_count` goes on from the package's earlier layers.
pub(crate) fn unpack(layer: &[u8], folder: &Path, entry_count: &mut usize) -> io::Result<()> {
    for entry in tar::Archive::new(layer).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let kind = entry.header().entry_type();
        let stays_inside = path.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir));
        let is_file_or_folder = kind == tar::EntryType::Regular || kind.is_dir();
        if !stays_inside || !is_file_or_folder {
            return Err(io::Error::other(format!("its entry {path:?} is a link, or leaves its folder")));
        }
        *entry_count += 1;
        if *entry_count > MAX_FILES {
            return Err(io::Error::other(format!("it has more than {MAX_FILES} files")));
        }

        let on_disk = folder.join(path);
        let mode = normalized_mode(entry.header().mode()?);
        if kind.is_dir() {
            fs::create_dir_all(on_disk)?;
        } else {
            fs::create_dir_all(on_disk.with_file_name(""))?;
            let mut file = fs::File::options().write(true).create_new(true).mode(mode).open(on_disk)?;
            io::copy(&mut entry, &mut file)?;
        }
    }
    Ok(())
}

/// As in git, only whether a file is executable counts.
fn normalized_mode(mode: u32) -> u32 {
    if mode & 0o100 == 0 { 0o644 } else { 0o755 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entry_that_leaves_its_folder_is_refused() {
        for (name, kind) in [
            ("../out", tar::EntryType::Regular),
            ("/tmp/out", tar::EntryType::Regular),
            ("link", tar::EntryType::Symlink),
        ] {
            let mut header = tar::Header::new_old();
            let mut tar = tar::Builder::new(Vec::new());
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            tar.append(&header, io::empty()).unwrap();
            let folder = tempfile::tempdir().unwrap();
            let error = unpack(&tar.into_inner().unwrap(), &folder.path().join("in"), &mut 0).unwrap_err();
            assert!(error.to_string().contains("leaves its folder"), "{error}");
            assert!(fs::read_dir(folder.path()).unwrap().next().is_none());
        }
    }
}
