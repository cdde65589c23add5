//! The release archive: a static Linux binary, with its completions and man pages.

use std::env::consts::ARCH;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{command, printed, run, target};

/// Builds the binary that is released.
pub fn binary() -> Result<PathBuf> {
    let platform = format!("{ARCH}-unknown-linux-musl");
    crate::testbed::start("release")?;
    run(command("cargo build --locked --release --package shipway --target").arg(&platform))?;
    Ok(target()?.join(platform).join("release/shipway"))
}

pub fn archive() -> Result<()> {
    let binary = binary()?;
    let draft = tempfile::tempdir()?;
    let name = format!("shipway-{}-linux-{ARCH}", env!("CARGO_PKG_VERSION"));
    let root = draft.path().join(&name);
    for folder in ["completions", "man"] {
        fs::create_dir_all(root.join(folder))?;
    }
    fs::copy(&binary, root.join("shipway"))?;
    fs::copy("LICENSE", root.join("LICENSE"))?;
    for (shell, file) in [("bash", "shipway.bash"), ("zsh", "_shipway"), ("fish", "shipway.fish")] {
        fs::write(root.join("completions").join(file), printed(Command::new(&binary).args(["completions", shell]))?)?;
    }
    run(Command::new(&binary).arg("man").arg(root.join("man")))?;
    let archive = target()?.join(format!("{name}.tar.gz"));
    run(command("tar --create --gzip --sort=name --owner=0 --group=0 --file")
        .arg(&archive)
        .arg("-C")
        .arg(draft.path())
        .arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}
