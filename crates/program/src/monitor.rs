//! The program's process, as the engine sees it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use shipway_exec::{Error, Result, ResultExt};
use shipway_ops::tether::{Tether, printed_by};
use shipway_schema::{Json, Output};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::connection::{self, Awaited, SharedState};
use crate::registered::Registered;
use crate::rpc::{ErrorCode, RpcError};

/// How long more requests are gathered after an `await`. Threads that await together are then deployed together, and a
/// `register` just behind its `await` still counts.
const BATCH_WINDOW: Duration = Duration::from_millis(20);
/// How long the last lines of a program that has exited are waited for.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Start<'a> {
    pub command: &'a [String],
    pub folder: &'a Path,
    /// The result of `hello`.
    pub hello: Json,
    /// The stack file, as JSON.
    pub file: &'a Json,
    /// Takes each line that the program prints.
    pub show: Box<dyn Fn(&str) + Send + Sync>,
}

/// The program ends when this is dropped.
pub struct Monitor {
    state: SharedState,
    awaits: UnboundedReceiver<Awaited>,
    child: Child,
    tether: Option<Tether>,
    printing: Option<AbortOnDropHandle<()>>,
    _serving: AbortOnDropHandle<()>,
    _socket_folder: TempDir,
}

impl Monitor {
    pub fn start(Start { command, folder, hello, file, show }: Start<'_>) -> Result<Self> {
        // The socket gives out secrets, so no other user may reach it.
        let socket_folder = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()
            .cannot("make a folder for the monitor")?;
        let socket = socket_folder.path().join("monitor");
        let listener = UnixListener::bind(&socket).cannot("open the monitor's socket")?;
        let (mut child, tether) = spawn(command, folder, &socket)?;

        let mut lines = printed_by(&mut child);
        let printing = tokio::spawn(async move {
            while let Some(line) = lines.next().await {
                show(&line);
            }
        });
        let state = SharedState::new(hello, Registered::beside(file));
        let (sender, awaits) = unbounded_channel();
        let serving = tokio::spawn(accept(listener, state.clone(), sender));
        Ok(Self {
            state,
            awaits,
            child,
            tether: Some(tether),
            printing: Some(AbortOnDropHandle::new(printing)),
            _serving: AbortOnDropHandle::new(serving),
            _socket_folder: socket_folder,
        })
    }

    /// `value` is `None` where a preview cannot know it.
    pub fn answer(&self, awaited: Awaited, value: Result<Option<Output>, String>) {
        let result = match value {
            Ok(Some(output)) => {
                if output.secret {
                    self.state.lock().registered.conceal(output.expose(), awaited.value.clone());
                }
                Ok(json!({ "known": true, "value": output.value, "secret": output.secret }))
            }
            Ok(None) => Ok(json!({ "known": false })),
            Err(why) => Err(RpcError::new(ErrorCode::NoValue, why)),
        };
        awaited.respond(result);
    }

    pub fn registered(&self) -> Registered {
        self.state.lock().registered.clone()
    }

    /// The `await`s that are in flight, or none once the program has committed and exited with 0.
    pub async fn next(&mut self) -> Result<Vec<Awaited>> {
        let mut batch = Vec::new();
        tokio::select! {
            status = self.child.wait() => {
                self.finish(status.cannot("wait for the program")?).await?;
            }
            1.. = self.awaits.recv_many(&mut batch, usize::MAX) => {
                tokio::time::sleep(BATCH_WINDOW).await;
                while let Ok(awaited) = self.awaits.try_recv() {
                    batch.push(awaited);
                }
            }
        }
        Ok(batch)
    }

    async fn finish(&mut self, status: ExitStatus) -> Result<()> {
        // This ends what the program has started, which would otherwise hold its output open.
        self.tether = None;
        if let Some(printing) = self.printing.take() {
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, printing).await;
        }
        let ending = match status.code() {
            Some(0) if self.state.lock().is_committed => return Ok(()),
            Some(0) => "exited without `commit`".to_owned(),
            Some(code) => format!("exited with code {code}"),
            None => "was ended by a signal".to_owned(),
        };
        Err(Error::failed(format!("the program {ending}")).note("Nothing was pruned."))
    }
}

fn spawn(command: &[String], folder: &Path, socket: &Path) -> Result<(Child, Tether)> {
    let Some((name, arguments)) = command.split_first() else {
        return Err(Error::refused("the program's command is empty"));
    };
    let executable = if name.contains('/') { folder.join(name) } else { name.into() };
    let mut program = Command::new(executable);
    program
        .args(arguments)
        .current_dir(folder)
        .env("SHIPWAY_MONITOR", socket)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Tether::spawn(&mut program).map_err(|error| Error::refused(format!("cannot run the program {name}: {error}")))
}

async fn accept(listener: UnixListener, state: SharedState, awaits: UnboundedSender<Awaited>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        connections.spawn(connection::serve(stream, state.clone(), awaits.clone()));
    }
}
