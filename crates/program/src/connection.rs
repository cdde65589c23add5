//! Answers the requests that a program makes on one connection.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::json;
use shipway_schema::Json;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::registered::Registered;
use crate::rpc::{ErrorCode, Incoming, Request, RequestReader, RpcError, response};

const PROTOCOL: u64 = 1;

/// What all connections of one program share.
pub(crate) struct ProgramState {
    /// The result of `hello`.
    pub hello: Json,
    pub registered: Registered,
    pub is_committed: bool,
}

#[derive(Clone)]
pub(crate) struct SharedState(Arc<Mutex<ProgramState>>);

impl SharedState {
    pub fn new(hello: Json, registered: Registered) -> Self {
        Self(Arc::new(Mutex::new(ProgramState { hello, registered, is_committed: false })))
    }

    pub fn lock(&self) -> MutexGuard<'_, ProgramState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An `await` that is not answered yet.
pub struct Awaited {
    pub value: String,
    id: Json,
    responses: UnboundedSender<Json>,
}

impl Awaited {
    pub(crate) fn respond(self, result: Result<Json, RpcError>) {
        // The program may have closed the connection, and then nobody waits for this.
        let _ = self.responses.send(response(&self.id, result));
    }
}

/// Each request is answered as it is read. Only `await` is passed on to `awaits`, so that none waits for another.
pub(crate) async fn serve(stream: UnixStream, state: SharedState, awaits: UnboundedSender<Awaited>) {
    let (reader, mut writer) = stream.into_split();
    let (responses, mut outbox) = unbounded_channel::<Json>();
    let read = async move {
        let mut connection = Connection { state, awaits, responses, is_greeted: false };
        let mut requests = RequestReader::new(reader);
        while let Some(incoming) = requests.next().await {
            match incoming {
                Incoming::Request(request) => connection.handle(request),
                Incoming::Invalid { id, error } => connection.respond(&id, Err(error)),
            }
        }
    };
    let write = async move {
        while let Some(response) = outbox.recv().await {
            if writer.write_all(format!("{response}\n").as_bytes()).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(read, write);
}

struct Connection {
    state: SharedState,
    awaits: UnboundedSender<Awaited>,
    responses: UnboundedSender<Json>,
    /// It has had its `hello`.
    is_greeted: bool,
}

impl Connection {
    fn handle(&mut self, request: Request) {
        let result = match request.method.as_str() {
            "hello" => self.hello(&request),
            "register" | "await" | "commit" if !self.is_greeted => {
                Err(RpcError::new(ErrorCode::InvalidRequest, "the first request is `hello`"))
            }
            "register" => self.register(&request),
            "await" => match text_param(&request, "value") {
                Ok(value) => return self.answer_later(&request, value),
                Err(error) => Err(error),
            },
            "commit" => {
                self.state.lock().is_committed = true;
                Ok(json!({}))
            }
            unknown => {
                let message = format!("there is no method {unknown:?}; choose from: hello, register, await, commit");
                Err(RpcError::new(ErrorCode::MethodNotFound, message))
            }
        };
        // A notification gets no response, but a mistake in one must not pass in silence.
        if request.id.is_some() || result.is_err() {
            self.respond(&request.id.unwrap_or_default(), result);
        }
    }

    fn hello(&mut self, request: &Request) -> Result<Json, RpcError> {
        let protocol = &request.params["protocol"];
        if *protocol != PROTOCOL {
            let message = format!("this Shipway speaks protocol {PROTOCOL}, not {protocol}");
            return Err(RpcError::new(ErrorCode::InvalidParams, message));
        }
        self.is_greeted = true;
        Ok(self.state.lock().hello.clone())
    }

    fn register(&self, request: &Request) -> Result<Json, RpcError> {
        let mut state = self.state.lock();
        if state.is_committed {
            return Err(RpcError::new(ErrorCode::InvalidRequest, "nothing can be registered after `commit`"));
        }
        let kind = text_param(request, "kind")?;
        let name = text_param(request, "name")?;
        match state.registered.add(kind, name, &request.params["spec"]) {
            Ok(id) => Ok(json!({ "id": id })),
            Err(why) => Err(RpcError::new(ErrorCode::InvalidParams, why)),
        }
    }

    fn answer_later(&self, request: &Request, value: &str) {
        let id = request.id.clone().unwrap_or_default();
        // Sending fails only once the monitor is gone, and the program ends with that.
        let _ = self.awaits.send(Awaited { value: value.to_owned(), id, responses: self.responses.clone() });
    }

    fn respond(&self, id: &Json, result: Result<Json, RpcError>) {
        // Sending fails only once the program has closed the connection.
        let _ = self.responses.send(response(id, result));
    }
}

fn text_param<'a>(request: &'a Request, key: &str) -> Result<&'a str, RpcError> {
    let missing = || RpcError::new(ErrorCode::InvalidParams, format!("{} needs {key:?}, as text", request.method));
    request.params[key].as_str().ok_or_else(missing)
}
