//! One function for each command.

mod deploy;
mod exec;
mod forward;
mod init;
mod inspect;
mod render;

use std::process::ExitCode;

use clap::CommandFactory;
use shipway_engine::{Failure, Goal, Targets};
use shipway_exec::{Error, Settings};

use crate::args::{Cli, Command};
use crate::terminal::print;

type Outcome = Result<ExitCode, Failure>;

pub(crate) async fn run(cli: Cli, targets: &Targets, is_tracing: bool) -> Outcome {
    let request = &cli.place.request();
    match cli.command {
        Command::Init => init::init(request),
        Command::Check { json } => deploy::check(request, targets, json),
        Command::Plan { deploy, json, exit_code } => {
            let (goal, settings) = deploy.split();
            deploy::plan(request, targets, &goal, &settings, json, exit_code).await
        }
        Command::Up { deploy, wait } => {
            let (goal, settings) = deploy.split();
            deploy::run(request, targets, &goal, Settings { timeout: wait.timeout, ..settings }, is_tracing).await
        }
        Command::Forward { names } => forward::forward(request, targets, &names).await,
        Command::Render { select, reveal } => render::render(request, targets, &select.goal(), reveal),
        Command::Down { data, wait } => {
            let goal = Goal { down: true, delete_data: data.delete_data(), ..Goal::default() };
            deploy::run(request, targets, &goal, Settings { timeout: wait.timeout, ..Settings::default() }, is_tracing)
                .await
        }
        Command::Status { json } => inspect::status(request, targets, json).await,
        Command::Logs { follow: false, .. } if request.file.as_ref().is_some_and(|file| !file.exists()) => {
            Err(Error::refused("-f names a stack file, and that one is not there")
                .hint("to keep printing new lines, write --follow")
                .into())
        }
        Command::Logs { names, follow, tail } => {
            inspect::logs(request, targets, shipway_exec::LogRequest { names, follow, tail }).await
        }
        Command::Exec { service, command } => exec::exec(request, targets, service, command).await,
        Command::Output { output, reveal, json } => {
            inspect::output(request, targets, output.as_deref(), reveal, json).await
        }
        Command::Schema => {
            print(format_args!("{:#}", targets.json_schema()));
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shipway", &mut script);
            print(String::from_utf8_lossy(&script).trim_end());
            Ok(ExitCode::SUCCESS)
        }
    }
}
