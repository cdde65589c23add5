//! Runs other programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."))
}

/// The program and arguments in `line`, with the testbed's tools on its PATH.
pub fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    let path = format!(
        "{0}/tools/bin:{1}:{0}/python/bin",
        crate::testbed::folder().display(),
        std::env::var("PATH").unwrap_or_default()
    );
    command.args(words).env("PATH", path).stdin(Stdio::null());
    command
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

pub fn run(command: &mut Command) -> Result<()> {
    let line = describe(command);
    let began = std::time::Instant::now();
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot run {line}"))?;
    ensure!(status.success(), "{line} failed ({status})");
    eprintln!("({} s)", began.elapsed().as_secs());
    Ok(())
}

pub fn printed(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(output.status.success(), "{} failed: {}", describe(command), String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds the binary. Gives a copy of it, which later builds leave alone.
pub fn build() -> Result<PathBuf> {
    build_with("cargo build --locked --package shipway")
}

pub fn target() -> Result<PathBuf> {
    Ok(std::path::absolute(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))?)
}

pub fn build_with(line: &str) -> Result<PathBuf> {
    run(&mut command(line))?;
    let target = target()?;
    let built = target.join("debug/shipway");
    let copy = target.join("xtask/shipway");
    std::fs::create_dir_all(target.join("xtask"))?;
    // A running program cannot be written to, but it can be replaced.
    std::fs::copy(built, copy.with_extension("new"))?;
    std::fs::rename(copy.with_extension("new"), &copy)?;
    Ok(copy)
}

/// The files that git tracks or would track, and that match one of `patterns`.
pub fn files(patterns: &[&str]) -> Result<Vec<String>> {
    let listed = printed(command("git ls-files --cached --others --exclude-standard --").args(patterns))?;
    Ok(listed.lines().filter(|file| Path::new(file).exists()).map(str::to_owned).collect())
}
