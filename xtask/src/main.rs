//! `cargo xtask`: all that a contributor runs beside plain cargo.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod borders;
mod ci;
mod demo;
mod dist;
mod docs;
mod image;
mod python;
mod scaffold;
mod shell;
mod testbed;
mod upgrade;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask TASK
  demo             deploy examples/shop to Docker, and print its URL
  ci               run every check and every test
  borders          check the rules of ARCHITECTURE.md
  e2e [FILTER...]  run the end-to-end tests whose names hold a filter, or all
  chaos [ROUNDS [SEED [TARGET]]]
                   kill real runs and meddle with what they deploy, by default 50 rounds of each on each target
  upgrade [FILTER] deploy with the released Shipway, and go on with this one
  new-executor NAME [--out DIR]
                   start an executor's crate: in this workspace, or apart with a binary of its own
  image NAME [--binary FILE]
                   build the controller's image and push it as NAME
  bench [PART...]  measure the release binary beside Compose, kubectl and Helm
  dist             build the release archive
  docs             write the generated docs
  testbed up|down  start or remove the servers that the tests use";

fn main() -> Result<()> {
    let here = std::env::current_dir()?;
    std::env::set_current_dir(shell::repository())?;
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::run(),
        ["bench", ref parts @ ..] => bench::run(parts),
        ["dist"] => dist::archive(),
        ["ci"] => ci::run(),
        ["borders"] => borders::check(),
        ["e2e", ref filters @ ..] => ci::end_to_end(filters),
        ["chaos", ref rest @ ..] => ci::chaos(rest),
        ["upgrade"] => upgrade::run(""),
        ["upgrade", filter] => upgrade::run(filter),
        ["new-executor", name] => scaffold::in_the_workspace(name),
        ["new-executor", name, "--out", folder] => scaffold::apart(name, &here.join(folder)),
        ["image", name] => image::push(&dist::binary()?, name),
        ["image", name, "--binary", binary] => image::push(&here.join(binary), name),
        ["docs"] => docs::write(&shell::build_with(ci::BUILD)?),
        ["testbed", "up"] => testbed::up(),
        ["testbed", "down"] => testbed::down(),
        _ => bail!(USAGE),
    }
}
