//! `exec`: joins this terminal to a command in a container.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use futures::TryStreamExt;
use rustix::termios::{self, OptionalActions, Termios};
use shipway_engine::{Failure, Targets};
use shipway_exec::{ExecRequest, ExecSession, ResultExt};
use shipway_project::Request;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::open::{open_existing, workload};

/// While it lives, keys go to the command as they are typed.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> std::io::Result<Self> {
        let before = termios::tcgetattr(std::io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &self.0);
    }
}

fn follow_size() -> std::io::Result<watch::Receiver<(u16, u16)>> {
    let size = || {
        let (rows, columns) = console::Term::stdout().size();
        (columns, rows)
    };
    let (sender, receiver) = watch::channel(size());
    let mut changes = signal(SignalKind::window_change())?;
    tokio::spawn(async move { while changes.recv().await.is_some() && sender.send(size()).is_ok() {} });
    Ok(receiver)
}

pub(super) async fn exec(
    request: &Request,
    targets: &Targets,
    service: &str,
    mut command: Vec<String>,
) -> Result<ExitCode, Failure> {
    let deployed = open_existing(request, targets).await?;
    let name = workload(&deployed, service)?;
    if command.first().is_some_and(|word| word == "--") {
        command.remove(0);
    }
    let has_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let terminal = has_terminal.then(follow_size).transpose().cannot("follow the terminal's size")?;
    let ExecSession { mut input, mut output, exit_code } =
        deployed.backend.exec(ExecRequest { name, command, terminal }).await?;

    let _raw = has_terminal.then(RawMode::enter).transpose().cannot("set up the terminal")?;
    // A command may end without reading all its input.
    tokio::spawn(async move {
        drop(tokio::io::copy(&mut tokio::io::stdin(), &mut input).await);
        drop(input.shutdown().await);
        std::future::pending::<()>().await;
    });
    while let Some((bytes, is_error)) = output.try_next().await? {
        let mut stream: Box<dyn Write> =
            if is_error { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        stream.write_all(&bytes).and_then(|()| stream.flush()).cannot("write the command's output")?;
    }
    Ok(ExitCode::from(u8::try_from(exit_code.await?).unwrap_or(1)))
}
