//! A context as the tar archive that a builder takes.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tar::{Builder, EntryType, Header};

use crate::error::{Error, unreadable};
use crate::ignore::IGNORE_FILE;
use crate::listing::Item;

/// The Dockerfile's name in the archive. It may come from outside the context, or be ignored there.
pub const DOCKERFILE: &str = ".shipway.dockerfile";

pub(crate) fn write(root: &Path, items: &[Item], dockerfile: &str, out: impl Write) -> Result<(), Error> {
    let mut archive = Builder::new(out);
    for item in items.iter().filter(|item| item.path != Path::new(IGNORE_FILE)) {
        let on_disk = root.join(&item.path);
        append_item(&mut archive, item, &on_disk).map_err(unreadable(&on_disk))?;
    }
    // The user's rules are applied already. These keep `COPY .` from taking the two files that are added here.
    let rules = format!("{DOCKERFILE}\n{IGNORE_FILE}\n");
    append_text(&mut archive, DOCKERFILE, dockerfile).map_err(unreadable(root))?;
    append_text(&mut archive, IGNORE_FILE, &rules).map_err(unreadable(root))?;
    archive.finish().map_err(unreadable(root))
}

fn append_item(archive: &mut Builder<impl Write>, item: &Item, on_disk: &Path) -> io::Result<()> {
    let Item { path, metadata } = item;
    let mut header = empty_header(item.mode());
    // BuildKit takes a file whose size and time are unchanged for the one that it has already.
    header.set_mtime(metadata.mtime().max(0) as u64);
    if metadata.is_file() {
        header.set_size(metadata.len());
        archive.append_data(&mut header, path, File::open(on_disk)?.take(metadata.len()))
    } else if metadata.is_dir() {
        header.set_entry_type(EntryType::Directory);
        archive.append_data(&mut header, path, io::empty())
    } else {
        header.set_entry_type(EntryType::Symlink);
        archive.append_link(&mut header, path, fs::read_link(on_disk)?)
    }
}

fn append_text(archive: &mut Builder<impl Write>, name: &str, text: &str) -> io::Result<()> {
    let mut header = empty_header(0o644);
    header.set_size(text.len() as u64);
    archive.append_data(&mut header, name, text.as_bytes())
}

/// That of an empty file which root owns.
fn empty_header(mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(0);
    header
}
