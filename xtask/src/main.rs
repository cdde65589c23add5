//! `cargo xtask`: all that a contributor runs beside plain cargo.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod ci;
mod demo;
mod dependencies;
mod docs;
mod shell;
mod testbed;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask TASK
  demo             deploy examples/shop to Docker, and print its URL
  ci               run every check and every test
  e2e [FILTER...]  run the end-to-end tests whose names hold a filter, or all
  chaos [KILLS [SEED [TARGET]]]
                   send kill -9 during real runs, by default 100 times on each target
  docs             write the generated docs
  testbed up|down  start or remove the servers that the tests use";

fn main() -> Result<()> {
    std::env::set_current_dir(shell::repository())?;
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::run(),
        ["ci"] => ci::run(),
        ["e2e", ref filters @ ..] => ci::end_to_end(filters),
        ["chaos", ref rest @ ..] => ci::chaos(rest),
        ["docs"] => docs::write(&shell::build()?),
        ["testbed", "up"] => testbed::up(),
        ["testbed", "down"] => testbed::down(),
        _ => bail!(USAGE),
    }
}
