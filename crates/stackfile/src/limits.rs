//! How large an input may be, and reading a file within such a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use shipway_yaml::Limits;

/// The size of the largest stack file.
pub const MOST_BYTES: u64 = 4 << 20;

/// What a stack file may come to with its aliases expanded.
pub(crate) const LIMITS: Limits = Limits { depth: 64, values: 500_000, text_bytes: 16 << 20 };

/// Reads at most `limit` bytes, so that a huge or endless file is refused at once.
pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

/// Like [`read_bytes`], for a file that must be UTF-8.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    io::read_to_string(read_bytes(path, limit)?.as_slice())
}
