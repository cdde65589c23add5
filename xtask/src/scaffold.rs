//! Starts a crate with one executor in it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::shell::repository;

const REGISTER_HERE: &str = "// `cargo xtask new-executor` adds its line here.\n";

/// Writes the library, and gives its executor's path.
fn library(name: &str, folder: &Path) -> Result<String> {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    ensure!(name.split('-').all(is_word), "a name is lowercase words with hyphens between them, such as dns-record");
    ensure!(!folder.exists(), "{} exists already", folder.display());
    let executor = name.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect::<String>() + "Executor";
    fs::create_dir_all(folder.join("src"))?;
    fs::write(
        folder.join("src/lib.rs"),
        include_str!("executor.rs.in").replace("OP-TYPE", name).replace("OpName", &executor),
    )?;
    Ok(format!("shipway_exec_{}::{executor}", name.replace('-', "_")))
}

fn insert_after(path: &str, mark: &str, line: &str) -> Result<()> {
    let text = fs::read_to_string(path)?;
    ensure!(text.contains(mark), "{path} has no {mark:?} to add a line after");
    Ok(fs::write(path, text.replacen(mark, &format!("{mark}{line}\n"), 1))?)
}

pub fn in_the_workspace(name: &str) -> Result<()> {
    let (folder, package) = (format!("crates/exec-{name}"), format!("shipway-exec-{name}"));
    let executor = library(name, Path::new(&folder))?;
    let inherited = |names: &[&str]| names.iter().map(|name| format!("{name}.workspace = true\n")).collect::<String>();
    let (own, needs, tests) = (
        inherited(&["version", "edition", "rust-version", "license"]),
        inherited(&["schemars", "serde", "shipway-exec"]),
        inherited(&["serde_json", "shipway-conformance", "tempfile"]),
    );
    fs::write(
        format!("{folder}/Cargo.toml"),
        format!(
            "[package]\nname = \"{package}\"\n{own}\n[dependencies]\n{needs}\n[dev-dependencies]\n{tests}\n[lints]\nworkspace = true\n"
        ),
    )?;
    insert_after("Cargo.toml", "[workspace.dependencies]\n", &format!("{package} = {{ path = \"{folder}\" }}"))?;
    insert_after("crates/cli/Cargo.toml", "[dependencies]\n", &format!("{package}.workspace = true"))?;
    insert_after("crates/cli/src/lib.rs", REGISTER_HERE, &format!("        .with_executor({executor})"))?;
    println!("Wrote {folder} and registered it. Test it with: cargo test --package {package}");
    Ok(())
}

pub fn apart(name: &str, folder: &Path) -> Result<()> {
    let executor = library(name, folder)?;
    let ours = |name: &str| format!("{{ path = {:?} }}", repository().join("crates").join(name));
    let manifest = format!(
        r#"[package]
name = "shipway-exec-{name}"
version = "0.1.0"
edition = "2024"

[dependencies]
schemars = {{ version = "1", default-features = false, features = ["std", "derive"] }}
serde = {{ version = "1", features = ["derive"] }}
shipway = {}
shipway-exec = {}

[dev-dependencies]
serde_json = "1"
shipway-conformance = {}
tempfile = "3"

[workspace]

"#,
        ours("cli"),
        ours("exec"),
        ours("conformance")
    );
    // With Shipway's profiles and lock file, it builds with the versions that were tested.
    let workspace = fs::read_to_string("Cargo.toml")?;
    fs::write(
        folder.join("Cargo.toml"),
        manifest + &workspace[workspace.find("[profile.").unwrap_or(workspace.len())..],
    )?;
    fs::copy("Cargo.lock", folder.join("Cargo.lock"))?;
    fs::write(
        folder.join("src/main.rs"),
        format!(
            "fn main() -> std::process::ExitCode {{\n    shipway::main(shipway::built_in_targets().with_executor({executor}))\n}}\n"
        ),
    )?;
    println!("Wrote {}. There, `cargo test` tests it, and `cargo run -- up` is Shipway with it.", folder.display());
    Ok(())
}
