//! Checks the rules that ARCHITECTURE.md gives for the borders between crates and between files.

mod dependencies;
mod imports;
mod source;
mod wording;

use anyhow::{Result, ensure};

use self::source::Source;

/// The crates that are about one target, or that bring the targets together.
const OUTSIDE_THE_CORE: &[&str] =
    &["crates/exec-docker/", "crates/exec-kube/", "crates/controller/", "crates/conformance/"];

/// A server gives some causes only in words. Each backend turns those into types in one file.
const READERS_OF_SERVERS: &[&str] =
    &["crates/exec-docker/src/engine/refusal.rs", "crates/exec-kube/src/api/refusal.rs"];

pub fn check() -> Result<()> {
    let mut broken = dependencies::broken()?;
    for sources in source::by_crate()? {
        broken.extend(imports::circles(&sources));
        broken.extend(imports::scattered_types(&sources));
        for source in &sources {
            if !is_in(source, OUTSIDE_THE_CORE) {
                broken.extend(wording::names_of_targets(source));
            }
            // Scenarios assert what the binary prints.
            if !is_in(source, READERS_OF_SERVERS) && !is_in(source, &["crates/conformance/"]) {
                broken.extend(wording::decisions_by_text(source));
            }
        }
    }
    ensure!(broken.is_empty(), "ARCHITECTURE.md has rules that this breaks:\n{}", broken.join("\n"));
    Ok(())
}

fn is_in(source: &Source, paths: &[&str]) -> bool {
    paths.iter().any(|path| source.path.starts_with(path))
}
