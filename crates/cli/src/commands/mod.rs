//! One function for each command.

mod check;
mod controller;
mod deploy;
mod dev;
mod exec;
mod forget;
mod forward;
mod history;
mod init;
mod logs;
mod open;
mod output;
mod package;
mod plan;
mod render;
mod status;

use std::process::ExitCode;

use clap::CommandFactory;
use shipway_engine::{Failure, Targets};
use shipway_exec::{LogRequest, ResultExt, Settings};

use crate::args::{Cli, Command, ControllerCommand, WaitArgs};
use crate::terminal::print;
use crate::watch::Watch;

pub(crate) async fn run(cli: Cli, targets: &Targets, is_tracing: bool) -> Result<ExitCode, Failure> {
    let mut request = cli.place.request();
    let writes_pins = matches!(cli.command, Command::Up { .. } | Command::Dev { .. } | Command::Package(_));
    request.packages.keeps_pins = !writes_pins;
    let request = &request;
    let watch = |settings| Watch { settings, is_tracing };
    let waiting = |wait: WaitArgs, settings| watch(Settings { timeout: wait.timeout, ..settings });
    let plainly = Settings::default;

    match cli.command {
        Command::Init => init::init(request)?,
        Command::Import { files } => init::import(request, targets, files).await?,
        Command::Check { json } => check::check(request, targets, json).await?,
        Command::Graph { format } => check::graph(request, targets, format).await?,
        Command::Render { select, reveal } => render::render(request, targets, &select.goal(), reveal).await?,
        Command::Plan { deploy, out, json, exit_code } => {
            let (goal, settings) = deploy.split();
            let prepared = plan::plan(request, targets, &goal, watch(settings), out.as_deref()).await?;
            plan::show(&prepared, json);
            if exit_code && prepared.summary.alters {
                return Ok(ExitCode::from(plan::HAS_CHANGES));
            }
        }
        Command::Up { deploy, timings, wait } => {
            let (goal, settings) = deploy.split();
            deploy::up(request, targets, &goal, waiting(wait, settings), timings).await?;
        }
        Command::Dev { deploy, wait } => {
            let (goal, settings) = deploy.split();
            dev::dev(request, targets, &goal, waiting(wait, settings)).await?;
        }
        Command::Apply { plan, wait } => deploy::apply(request, targets, &plan, waiting(wait, plainly())).await?,
        Command::Rollback { revision, wait } => {
            deploy::rollback(request, targets, revision, waiting(wait, plainly())).await?
        }
        Command::Down { data, wait } => {
            deploy::down(request, targets, data.delete_data(), waiting(wait, plainly())).await?
        }
        Command::Forget { entries, delete_data } => forget::forget(request, targets, entries, delete_data).await?,
        Command::Status { json } => status::status(request, targets, json).await?,
        Command::List { json } => history::list(request, targets, json).await?,
        Command::History { json } => history::history(request, targets, json).await?,
        Command::Logs { names, follow, tail } => {
            logs::logs(request, targets, LogRequest { names, follow, tail }).await?
        }
        Command::Exec { service, command } => return exec::exec(request, targets, &service, command).await,
        Command::Forward { names } => forward::forward(request, targets, &names).await?,
        Command::Output { output, reveal, json } => {
            output::output(request, targets, output.as_deref(), reveal, json).await?
        }
        Command::Package(command) => package::run(request, targets, command, watch(plainly())).await?,
        Command::Controller(ControllerCommand::Run) => {
            shipway_controller::run(request.clone(), targets.clone()).await?
        }
        Command::Controller(ControllerCommand::Install { image, pull_secret, wait }) => {
            controller::install(request, targets, &image, pull_secret.as_deref(), waiting(wait, plainly())).await?;
        }
        Command::Schema => print(format_args!("{:#}", shipway_project::json_schema(targets))),
        Command::Man { folder } => clap_mangen::generate_to(Cli::command(), folder).cannot("write the man pages")?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shipway", &mut script);
            print(String::from_utf8_lossy(&script).trim_end());
        }
    }
    Ok(ExitCode::SUCCESS)
}
