//! Starts a crate with one executor in it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::shell::repository;

const VERSION: &str = env!("CARGO_PKG_VERSION");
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
    let folder = format!("crates/exec-{name}");
    let package = format!("shipway-exec-{name}");
    let executor = library(name, Path::new(&folder))?;
    let manifest = format!(
        r#"[package]
name = "{package}"
description = "The Shipway op type {name}"
version.workspace = true
edition.workspace = true
rust-version.workspace = true
license.workspace = true

[dependencies]
schemars.workspace = true
serde.workspace = true
shipway-exec.workspace = true

[dev-dependencies]
serde_json.workspace = true
shipway-conformance.workspace = true
tempfile.workspace = true

[lints]
workspace = true
"#
    );
    fs::write(format!("{folder}/Cargo.toml"), manifest)?;
    let dependency = format!(r#"{package} = {{ path = "{folder}", version = "{VERSION}" }}"#);
    insert_after("Cargo.toml", "[workspace.dependencies]\n", &dependency)?;
    insert_after("crates/cli/Cargo.toml", "[dependencies]\n", &format!("{package}.workspace = true"))?;
    insert_after("crates/cli/src/lib.rs", REGISTER_HERE, &format!("        .with_executor({executor})"))?;
    println!("Wrote {folder} and registered it. Test it with: cargo test --package {package}");
    Ok(())
}

pub fn apart(name: &str, folder: &Path) -> Result<()> {
    let executor = library(name, folder)?;
    let [cli, exec, conformance] = ["cli", "exec", "conformance"].map(|name| repository().join("crates").join(name));
    // With Shipway's profiles and lock file, it builds with the versions that were tested.
    let workspace = fs::read_to_string("Cargo.toml")?;
    let profiles = &workspace[workspace.find("[profile.").unwrap_or(workspace.len())..];
    let manifest = format!(
        r#"[package]
name = "shipway-exec-{name}"
version = "0.1.0"
edition = "2024"

[dependencies]
schemars = {{ version = "1", default-features = false, features = ["std", "derive"] }}
serde = {{ version = "1", features = ["derive"] }}
shipway = {{ path = {cli:?}, version = "{VERSION}", optional = true }}
shipway-exec = {{ path = {exec:?}, version = "{VERSION}" }}

[dev-dependencies]
serde_json = "1"
shipway-conformance = {{ path = {conformance:?}, version = "{VERSION}" }}
tempfile = "3"

[features]
# All of Shipway, with this executor added.
cli = ["dep:shipway"]

[[bin]]
name = "shipway-exec-{name}"
path = "src/main.rs"
required-features = ["cli"]

[workspace]

{profiles}"#
    );
    let main = format!(
        "fn main() -> std::process::ExitCode {{
    shipway::main(shipway::built_in_targets().with_executor({executor}))
}}
"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("src/main.rs"), main)?;
    fs::write(folder.join(".gitignore"), "/target\n")?;
    fs::copy("Cargo.lock", folder.join("Cargo.lock"))?;
    println!(
        "Wrote {}. There, `cargo test` tests it, and `cargo run --features cli -- up` is Shipway with it.",
        folder.display()
    );
    Ok(())
}
