//! Deploys with the released Shipway, and goes on with today's.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::ci::tests;
use crate::shell::{command, run as step, target};

/// The commit whose stored formats and deployments every later one must take over.
const RELEASED: &str = "8622ace";

/// The tests that need the released binary. They are too slow for CI.
pub const TESTS: &str = "upgrade::";

pub fn run(filter: &str) -> Result<()> {
    let released = released_binary()?;
    step(tests()?.arg(format!("{TESTS}{filter}")).env("SHIPWAY_TEST_RELEASED", released))
}

/// Builds it from git, once.
fn released_binary() -> Result<PathBuf> {
    let folder = target()?.join(format!("released-{RELEASED}"));
    let binary = folder.join("shipway");
    if binary.exists() {
        return Ok(binary);
    }
    let source = tempfile::tempdir()?;
    let archive = source.path().join("source.tar");
    step(command("git archive --output").arg(&archive).arg(RELEASED))
        .context("this clone lacks the released commit; `git fetch --unshallow` brings it")?;
    step(command("tar -xf").arg(&archive).current_dir(&source))?;
    let built = source.path().join("target");
    step(command("cargo build --locked --package shipway").current_dir(&source).env("CARGO_TARGET_DIR", &built))?;
    std::fs::create_dir_all(&folder)?;
    // A copy that is cut short must not pass for the binary.
    std::fs::copy(built.join("debug/shipway"), binary.with_extension("new"))?;
    std::fs::rename(binary.with_extension("new"), &binary)?;
    Ok(binary)
}
