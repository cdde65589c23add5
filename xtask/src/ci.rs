//! Every check and every test, the quick ones first.

use std::process::Command;

use anyhow::Result;

use crate::shell::{build_with, command, files, run as step};
use crate::{borders, docs, testbed, upgrade};

/// With the whole workspace selected, each dependency is compiled once for the binary and all tests.
pub const BUILD: &str = "cargo build --locked --workspace --all-targets";

pub fn run() -> Result<()> {
    step(&mut command("cargo fmt --all --check"))?;
    testbed::start("linters")?;
    step(command("shellcheck --external-sources").args(shell_scripts()?))?;
    let python = files(&["*.py"])?;
    step(command("ruff check --no-cache").args(&python))?;
    step(command("mypy --strict --cache-dir /dev/null").args(&python).env("MYPYPATH", "sdk/python"))?;
    borders::check()?;
    step(&mut command("cargo clippy --locked --workspace --all-targets -- -D warnings"))?;
    // Building each package apart, as this does without the flag, would compile most dependencies again.
    step(&mut command("cargo package --quiet --locked --workspace --allow-dirty --no-verify"))?;
    docs::check(&build_with(BUILD)?)?;
    step(
        command("cargo test --locked --workspace --exclude shipway-tests")
            .env("SHIPWAY_TEST_STACKS", "100")
            .env("INSTA_UPDATE", "no"),
    )?;
    end_to_end(&[])
}

fn shell_scripts() -> Result<Vec<String>> {
    let is_script = |file: &String| {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        file.ends_with(".sh") || text.lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with("sh"))
    };
    Ok(files(&["."])?.into_iter().filter(is_script).collect())
}

pub fn end_to_end(filters: &[&str]) -> Result<()> {
    step(tests()?.args(["--skip", upgrade::TESTS]).args(filters))
}

pub fn chaos(arguments: &[&str]) -> Result<()> {
    let [rounds, seed, target] =
        [(0, "50"), (1, "1"), (2, "")].map(|(at, default)| arguments.get(at).copied().unwrap_or(default));
    let filters = ["every_killed_run_converges", "meddling_is_repaired"].map(|test| format!("{test}::{target}"));
    step(tests()?.args(filters).arg("--show-output").env("SHIPWAY_TEST_ROUNDS", rounds).env("SHIPWAY_TEST_SEED", seed))
}

pub fn tests() -> Result<Command> {
    testbed::up()?;
    let binary = build_with(BUILD)?;
    // The scenarios mostly wait, so more of them run at once than there are cores.
    let mut tests = command("cargo test --locked --workspace --test end_to_end -- --test-threads 4");
    tests
        .env("SHIPWAY_TEST_XTASK", crate::shell::target()?.join("debug/xtask"))
        .env("SHIPWAY_TEST_BINARY", binary)
        .env("SHIPWAY_TEST_KUBECONFIG", testbed::kubeconfig());
    Ok(tests)
}
