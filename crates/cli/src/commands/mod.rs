//! One function for each command.

mod deploy;
mod dev;
mod exec;
mod forward;
mod history;
mod init;
mod inspect;
mod package;
mod render;

use shipway_exec::ResultExt;
use std::process::ExitCode;

use clap::CommandFactory;
use shipway_engine::{Failure, Goal, Reading, Targets};
use shipway_exec::{Error, Settings};

use crate::args::{Cli, Command, ControllerCommand, WaitArgs};
use crate::terminal::print;
use crate::watch::Watch;

type Outcome = Result<ExitCode, Failure>;

pub(crate) async fn run(cli: Cli, targets: &Targets, is_tracing: bool) -> Outcome {
    let mut request = cli.place.request();
    request.packages.keeps_pins =
        !matches!(cli.command, Command::Up { .. } | Command::Dev { .. } | Command::Package(_));
    let request = &request;
    let waiting =
        |wait: WaitArgs| Watch { settings: Settings { timeout: wait.timeout, ..Settings::default() }, is_tracing };
    match cli.command {
        Command::Init => init::init(request),
        Command::Check { json } => deploy::check(request, targets, json).await,
        Command::Plan { deploy, out, json, exit_code } => {
            let (goal, settings) = deploy.split();
            let prepared =
                deploy::plan(request, targets, &goal, Watch { settings, is_tracing }, out.as_deref()).await?;
            Ok(deploy::show_plan(&prepared, json, exit_code))
        }
        Command::Up { deploy, timings, wait } => {
            let (goal, settings) = deploy.split();
            deploy::run(
                request,
                targets,
                &goal,
                Watch { settings: Settings { timeout: wait.timeout, ..settings }, is_tracing },
                timings,
            )
            .await
        }
        Command::Apply { plan, wait } => deploy::apply(request, targets, &plan, waiting(wait)).await,
        Command::Rollback { revision, wait } => deploy::rollback(request, targets, revision, waiting(wait)).await,
        Command::Package(command) => {
            package::run(request, targets, command, Watch { settings: Settings::default(), is_tracing }).await
        }
        Command::Controller(ControllerCommand::Run) => {
            shipway_controller::run(request.clone(), targets.clone()).await?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Controller(ControllerCommand::Install { image, pull_secret, wait }) => {
            let (_folder, request) = shipway_controller::installation(request, &image, pull_secret.as_deref())?;
            deploy::run(&request, targets, &Goal::default(), waiting(wait), false).await
        }
        Command::Import { files } => init::import(request, targets, files),
        Command::Dev { deploy, wait } => {
            let (goal, settings) = deploy.split();
            dev::dev(request, targets, &goal, Settings { timeout: wait.timeout, ..settings }, is_tracing).await
        }
        Command::List { json } => history::list(request, targets, json).await,
        Command::History { json } => history::history(request, targets, json).await,
        Command::Graph { format } => {
            print(crate::graph::draw(&deploy::load_offline(request, targets, Reading::NoSecrets).await?.ops(), format));
            Ok(ExitCode::SUCCESS)
        }
        Command::Forward { names } => forward::forward(request, targets, &names).await,
        Command::Render { select, reveal } => render::render(request, targets, &select.goal(), reveal).await,
        Command::Down { data, wait } => {
            let goal = Goal { down: true, delete_data: data.delete_data(), ..Goal::default() };
            deploy::run(request, targets, &goal, waiting(wait), false).await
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
        Command::Man { folder } => {
            clap_mangen::generate_to(Cli::command(), folder).cannot("write the man pages")?;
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
