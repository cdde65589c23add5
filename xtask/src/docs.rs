//! Writes the generated docs, and checks that all docs still hold.

mod keys;
mod links;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{files, printed};

const COMMAND_LINE: &str = "# Command line

This page lists every command and flag. [Output and exit codes](output.md) says what the commands print.

`cargo xtask docs` writes this page from the program's own help.
";

fn shipway(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().env("COLUMNS", "110");
    command
}

/// The help of the command at `path`, and of each below it. The global options stand only at the top.
fn help(binary: &Path, path: &[&str]) -> Result<String> {
    let text = printed(shipway(binary).args(path).arg("-h"))?;
    let own = if path.is_empty() { &text } else { text.split("\nGlobal options:").next().unwrap_or_default() };
    let mut page = format!("\n## {}\n\n```\n{}\n```\n", [&["shipway"], path].concat().join(" "), own.trim_end());
    let listed = own.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for name in
        listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).filter(|name| !["", "help"].contains(name))
    {
        page += &help(binary, &[path, &[name]].concat())?;
    }
    Ok(page)
}

fn generated(binary: &Path) -> Result<[(&'static str, String); 4]> {
    let commands = format!("{COMMAND_LINE}{}", help(binary, &[])?);
    let schema_text = printed(shipway(binary).arg("schema"))?;
    let schema = serde_json::from_str(&schema_text)?;
    Ok([
        ("docs/reference/cli.md", commands),
        ("docs/reference/keys.md", keys::page(&schema)?),
        ("docs/shipway.schema.json", schema_text),
        ("sdk/python/shipway/types.py", crate::python::types(&schema)),
    ])
}

pub fn write(binary: &Path) -> Result<()> {
    generated(binary)?.into_iter().try_for_each(|(path, text)| Ok(fs::write(path, text)?))
}

pub fn check(binary: &Path) -> Result<()> {
    for (path, text) in generated(binary)? {
        ensure!(fs::read_to_string(path).is_ok_and(|stored| stored == text), "{path} is stale; run `cargo xtask docs`");
    }
    for page in files(&["*.md"])? {
        let text = fs::read_to_string(&page)?;
        links::check(&page, &text)?;
        for block in text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()) {
            check_stack(binary, &page, block, op_type_taught_by(&text))?;
        }
    }
    Ok(())
}

/// The op type of an executor whose code the page shows.
fn op_type_taught_by(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("const OP_TYPE: &'static str = \"")?;
    rest.split('"').next()
}

/// Every YAML block is a stack file, at most without its name. The files and secrets that it names are not there, and
/// neither is the executor of `own_op_type`.
fn check_stack(binary: &Path, page: &str, block: &str, own_op_type: Option<&str>) -> Result<()> {
    // One that builds on a package or runs a program needs those; the end-to-end tests have such stacks.
    if block.starts_with("apiVersion:")
        || block.contains("oci://") && block.contains("from:")
        || block.contains("program:")
    {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("shipway.yaml"), block)?;
    let said =
        String::from_utf8(shipway(binary).args(["check", "--name", "docs"]).current_dir(&folder).output()?.stderr)?;
    let is_own_op = |line: &str| own_op_type.is_some_and(|name| line.ends_with(&format!("op type \"{name}\"")));
    let is_absence = |line: &str| line.contains("No such file") || line.contains("is missing") || is_own_op(line);
    ensure!(
        said.lines().all(|line| !line.starts_with("error") || is_absence(line)),
        "a stack file in {page} is wrong:\n{said}"
    );
    Ok(())
}
