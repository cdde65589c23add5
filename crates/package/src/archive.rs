//! A layer: a plain tar archive of regular files, the same bytes for the same content.

use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path};
use std::{fs, io};

use crate::format::{MOST_BYTES, MOST_FILES};

/// `files` are relative to `folder`, and sorted.
pub(crate) fn pack(folder: &Path, files: &[&String]) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    for path in files {
        let (bytes, mut header) =
            (shipway_stackfile::read_bytes(&folder.join(path), MOST_BYTES)?, tar::Header::new_gnu());
        header.set_mode(if folder.join(path).metadata()?.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, path, bytes.as_slice())?;
    }
    tar.into_inner()
}

/// With no links in it, nothing in the folder can lead out of it.
pub(crate) fn unpack(layer: &[u8], folder: &Path, count: &mut usize) -> io::Result<()> {
    for entry in tar::Archive::new(layer).entries()? {
        let mut entry = entry?;
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if !path.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
            || !(kind == tar::EntryType::Regular || kind.is_dir())
        {
            return Err(io::Error::other(format!("its entry {path:?} is a link, or leaves its folder")));
        }
        *count += 1;
        if *count > MOST_FILES {
            return Err(io::Error::other(format!("it has more than {MOST_FILES} files")));
        }
        let (file, mode) = (folder.join(path), if entry.header().mode()? & 0o100 == 0 { 0o644 } else { 0o755 });
        fs::create_dir_all(if kind.is_dir() { file.clone() } else { file.with_file_name("") })?;
        if !kind.is_dir() {
            io::copy(&mut entry, &mut fs::File::options().write(true).create_new(true).mode(mode).open(file)?)?;
        }
    }
    Ok(())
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
            let (mut header, mut tar) = (tar::Header::new_old(), tar::Builder::new(Vec::new()));
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            tar.append(&header, io::empty()).unwrap();
            let folder = tempfile::tempdir().unwrap();
            let error = unpack(&tar.into_inner().unwrap(), &folder.path().join("in"), &mut 0).unwrap_err();
            assert!(
                error.to_string().contains("leaves its folder")
                    && fs::read_dir(folder.path()).unwrap().next().is_none()
            );
        }
    }
}
