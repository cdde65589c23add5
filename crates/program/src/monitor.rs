//! The program's process, and its conversation with the engine.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use shipway_exec::{Error, Result, ResultExt};
use shipway_ops::tether::{Tether, printed_by};
use shipway_schema::{Json, Output};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::Registered;

const PROTOCOL: u64 = 1;
const LONGEST_MESSAGE: usize = 4 << 20;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const NO_SUCH_METHOD: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
/// An `await` that has no answer, since its value is wrong or its deploy failed.
const NO_VALUE: i64 = -32000;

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

/// An `await` that is not answered yet.
pub struct Awaited {
    pub value: String,
    id: Json,
    replies: UnboundedSender<Json>,
}

fn reply(id: &Json, result: Result<Json, (i64, String)>) -> Json {
    match result {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err((code, message)) => json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }),
    }
}

struct Shared {
    hello: Json,
    registered: Registered,
    is_committed: bool,
}

/// The program ends when this is dropped.
pub struct Monitor {
    shared: Arc<Mutex<Shared>>,
    awaited: UnboundedReceiver<Awaited>,
    child: Child,
    tether: Option<Tether>,
    printing: Option<AbortOnDropHandle<()>>,
    _serving: AbortOnDropHandle<()>,
    _folder: TempDir,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Monitor {
    pub fn start(Start { command, folder, hello, file, show }: Start<'_>) -> Result<Self> {
        // Only its owner can enter it.
        let private = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()
            .cannot("make a folder for the monitor")?;
        let socket = private.path().join("monitor");
        let listener = UnixListener::bind(&socket).cannot("open the monitor's socket")?;
        let (name, arguments) =
            command.split_first().ok_or_else(|| Error::refused("the program's command is empty"))?;
        let mut program = Command::new(if name.contains('/') { folder.join(name) } else { name.into() });
        program
            .args(arguments)
            .current_dir(folder)
            .env("SHIPWAY_MONITOR", &socket)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (mut child, tether) = Tether::spawn(&mut program)
            .map_err(|error| Error::refused(format!("cannot run the program {name}: {error}")))?;

        let shared = Arc::new(Mutex::new(Shared { hello, registered: Registered::beside(file), is_committed: false }));
        let mut printed = printed_by(&mut child);
        let printing = tokio::spawn(async move {
            while let Some(line) = printed.next().await {
                show(&line);
            }
        });
        let ((sender, awaited), for_clients) = (unbounded_channel(), Arc::clone(&shared));
        let serving = tokio::spawn(async move {
            let mut clients = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                clients.spawn(converse(stream, Arc::clone(&for_clients), sender.clone()));
            }
        });
        Ok(Self {
            shared,
            awaited,
            child,
            tether: Some(tether),
            printing: Some(AbortOnDropHandle::new(printing)),
            _serving: AbortOnDropHandle::new(serving),
            _folder: private,
        })
    }

    /// `value` is `None` where a preview cannot know it.
    pub fn answer(&self, awaited: Awaited, value: Result<Option<Output>, String>) {
        if let Ok(Some(output @ Output { secret: true, .. })) = &value {
            lock(&self.shared).registered.conceal(output.expose(), awaited.value);
        }
        let result = value.map(|value| {
            value.map_or(
                json!({ "known": false }),
                |Output { value, secret }| json!({ "known": true, "value": value, "secret": secret }),
            )
        });
        drop(awaited.replies.send(reply(&awaited.id, result.map_err(|why| (NO_VALUE, why)))));
    }

    pub fn registered(&self) -> Registered {
        lock(&self.shared).registered.clone()
    }

    /// The `await`s that are in flight, or none once the program has committed and exited with 0.
    pub async fn next(&mut self) -> Result<Vec<Awaited>> {
        let mut all = Vec::new();
        let status = tokio::select! {
        status = self.child.wait() => status.cannot("wait for the program")?,
        1.. = self.awaited.recv_many(&mut all, usize::MAX) => {
        // Threads that await together are deployed together, and a `register` just behind its `await` still counts.
        tokio::time::sleep(Duration::from_millis(20)).await;
        all.extend(std::iter::from_fn(|| self.awaited.try_recv().ok()));
        return Ok(all);
        }
        };
        self.tether = None;
        if let Some(printing) = self.printing.take() {
            drop(tokio::time::timeout(Duration::from_secs(1), printing).await);
        }
        let shared = lock(&self.shared);
        let ending = match status.code() {
            Some(0) if shared.is_committed => return Ok(all),
            Some(0) => "exited without `commit`".to_owned(),
            Some(code) => format!("exited with code {code}"),
            None => "was ended by a signal".to_owned(),
        };
        Err(Error::failed(format!("the program {ending}")).note("Nothing was pruned."))
    }
}

/// Requests are answered as they are read, but for `await`, so none waits for another.
async fn converse(stream: UnixStream, shared: Arc<Mutex<Shared>>, awaited: UnboundedSender<Awaited>) {
    let ((reader, mut writer), (replies, mut outbox)) = (stream.into_split(), unbounded_channel::<Json>());
    let write = async move {
        while let Some(message) = outbox.recv().await
            && writer.write_all(format!("{message}\n").as_bytes()).await.is_ok()
        {}
    };
    let read = async move {
        let (mut reader, mut line, mut is_greeted) = (BufReader::new(reader), Vec::new(), false);
        let mut is_cut = false;
        while (&mut reader).take(LONGEST_MESSAGE as u64).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
            let (message, was_cut) = (std::mem::take(&mut line), is_cut);
            is_cut = message.len() == LONGEST_MESSAGE && !message.ends_with(b"\n");
            let (id, result) = match serde_json::from_slice::<Json>(&message) {
                _ if was_cut || message.trim_ascii().is_empty() => continue,
                _ if is_cut => (
                    Some(Json::Null),
                    Err((INVALID_REQUEST, format!("a message has at most {} MiB", LONGEST_MESSAGE >> 20))),
                ),
                Err(error) => (
                    Some(Json::Null),
                    Err((PARSE_ERROR, format!("the message is not JSON, at column {}", error.column()))),
                ),
                Ok(request) if request["jsonrpc"] != "2.0" || !request["method"].is_string() => (
                    Some(request["id"].clone()),
                    Err((INVALID_REQUEST, r#"a message is an object with "jsonrpc": "2.0" and a "method""#.into())),
                ),
                Ok(request) => match (request["method"].as_str(), request["params"]["value"].as_str()) {
                    (Some("await"), Some(value)) if is_greeted => {
                        drop(awaited.send(Awaited {
                            value: value.to_owned(),
                            id: request["id"].clone(),
                            replies: replies.clone(),
                        }));
                        continue;
                    }
                    (method, _) => (
                        request.get("id").cloned(),
                        lock(&shared).answer(method.unwrap_or_default(), &request["params"], &mut is_greeted),
                    ),
                },
            };
            // A notification gets no reply, but a mistake in one must not pass in silence.
            if id.is_some() || result.is_err() {
                drop(replies.send(reply(&id.unwrap_or_default(), result)));
            }
        }
    };
    tokio::join!(read, write);
}

impl Shared {
    fn answer(&mut self, method: &str, params: &Json, is_greeted: &mut bool) -> Result<Json, (i64, String)> {
        let text = |key: &str| {
            params[key].as_str().ok_or_else(|| (INVALID_PARAMS, format!("{method} needs {key:?}, as text")))
        };
        match method {
            "hello" if params["protocol"] == PROTOCOL => {
                *is_greeted = true;
                Ok(self.hello.clone())
            }
            "hello" => {
                Err((INVALID_PARAMS, format!("this Shipway speaks protocol {PROTOCOL}, not {}", params["protocol"])))
            }
            "register" | "await" | "commit" if !*is_greeted => {
                Err((INVALID_REQUEST, "the first request is `hello`".into()))
            }
            "register" if self.is_committed => {
                Err((INVALID_REQUEST, "nothing can be registered after `commit`".into()))
            }
            "register" => Ok(
                json!({ "id": self.registered.add(text("kind")?, text("name")?, &params["spec"]).map_err(|why| (INVALID_PARAMS, why))? }),
            ),
            "await" => text("value").map(Json::from),
            "commit" => {
                self.is_committed = true;
                Ok(json!({}))
            }
            _ => Err((
                NO_SUCH_METHOD,
                format!("there is no method {method:?}; choose from: hello, register, await, commit"),
            )),
        }
    }
}
