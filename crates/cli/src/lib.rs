//! The `shipway` command: its arguments, its drawing, and the choice of backends.
//!
//! A binary with an executor of its own is this one with one more call:
//!
//! ```no_run
//! # use shipway_exec_http_check::HttpCheck as MyExecutor;
//! fn main() -> std::process::ExitCode {
//!     shipway::main(shipway::built_in_targets().with_executor(MyExecutor))
//! }
//! ```

mod args;
mod commands;
mod diagnostics;
mod graph;
mod live;
mod plan_view;
mod progress;
mod signals;
mod terminal;
mod timings;
mod watch;

use std::process::ExitCode;

use clap::Parser;
use shipway_engine::Failure;
pub use shipway_engine::Targets;
use shipway_exec::ResultExt;
use shipway_exec_docker::DockerTarget;
use shipway_exec_kube::KubeTarget;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

pub use crate::args::Cli;

/// The targets that `shipway` comes with.
pub fn built_in_targets() -> Targets {
    let targets = Targets::default().with_builder(DockerTarget).with(DockerTarget).with(KubeTarget::new(DockerTarget));
    targets
        // `cargo xtask new-executor` adds its line here.
        .with_executor(shipway_exec_http_check::HttpCheck)
}

/// Runs the command line that this process was given.
pub fn main(targets: Targets) -> ExitCode {
    let cli = Cli::parse();
    shipway_registry::set_up_tls();
    let is_server = matches!(cli.command, args::Command::Controller(args::ControllerCommand::Run));
    let is_tracing = start_tracing(cli.verbose, is_server);
    run(cli, &targets, is_tracing).unwrap_or_else(|failure| {
        terminal::say(diagnostics::describe(&failure).trim_end());
        ExitCode::from(if failure.is_refusal() { 2 } else { 1 })
    })
}

fn run(cli: Cli, targets: &Targets, is_tracing: bool) -> Result<ExitCode, Failure> {
    targets.check()?;
    // The command runs on this thread, and may read files or plan for a long time. The worker keeps the lock's
    // heartbeat and the connections going meanwhile.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().cannot("start")?;
    let result = runtime.block_on(commands::run(cli, targets, is_tracing));
    // A read of standard input may still be waiting.
    runtime.shutdown_background();
    result
}

fn start_tracing(verbosity: u8, is_server: bool) -> bool {
    let filter = match (std::env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty()), verbosity) {
        (Some(filter), _) => EnvFilter::new(filter),
        (None, 0) if is_server => EnvFilter::new("info"),
        (None, 0) => return false,
        (None, 1) => EnvFilter::new("debug"),
        (None, _) => EnvFilter::new("trace"),
    };
    // The libraries below trace whole requests, with the secrets in them.
    let own = filter_fn(|metadata| metadata.target().starts_with("shipway"));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(console::colors_enabled_stderr())
        .with_target(false);
    tracing_subscriber::registry()
        .with(lines.with_timer(tracing_subscriber::fmt::time::uptime()).with_filter(filter).with_filter(own))
        .try_init()
        .is_ok()
}
