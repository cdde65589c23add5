//! Runs a command in a pod, or connects to one of its ports. Both go over a WebSocket.

use std::fmt::Display;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::{FutureExt, SinkExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, TerminalSize};
use serde_json::json;
use shipway_exec::{Error, ExecRequest, ExecSession, Result, ResultExt, Tunnel};
use shipway_readiness::explain;
use tokio::sync::watch;
use tokio_util::io::ReaderStream;
use tokio_util::task::AbortOnDropHandle;

use super::finder::PodFinder;
use crate::api::fields::{main_container, name};
use crate::api::refusal::{AccessDenial, CommandEnd};
use crate::api::{ASK_FOR_A_ROLE, Api, ApiFailure, cannot};

const BUFFER_SIZE: usize = 1 << 16;

pub(crate) struct Attacher {
    pods: kube::Api<Pod>,
    finder: Arc<PodFinder>,
}

impl Attacher {
    pub fn new(api: &Api, namespace: &str, finder: Arc<PodFinder>) -> Self {
        Self { pods: kube::Api::namespaced(api.client.clone(), namespace), finder }
    }

    /// In the main container of one of a workload's pods.
    pub async fn exec(&self, request: ExecRequest) -> Result<ExecSession> {
        let pod = self.finder.running(&request.name).await?;
        self.exec_in(name(&pod), main_container(&pod), request).await
    }

    pub async fn exec_in(&self, pod: &str, container: &str, request: ExecRequest) -> Result<ExecSession> {
        let has_terminal = request.terminal.is_some();
        let options = AttachParams::default()
            .container(container)
            .stdin(true)
            .stderr(!has_terminal)
            .tty(has_terminal)
            .max_stdout_buf_size(BUFFER_SIZE)
            .max_stdin_buf_size(BUFFER_SIZE);
        let attached = self.pods.exec(pod, request.command, &options).await;
        let mut process =
            attached.map_err(|error| not_attached(format!("run a command in the pod {pod}"), "pods/exec", error))?;
        let sizes = request.terminal.zip(process.terminal_size());
        let resizer = sizes.map(|(local, remote)| AbortOnDropHandle::new(tokio::spawn(pass_on_sizes(local, remote))));

        let mut streams = Vec::new();
        for (reader, is_error) in [(process.stdout(), false), (process.stderr(), true)] {
            let Some(reader) = reader else { continue };
            let chunks = ReaderStream::new(reader);
            streams.push(chunks.map(move |chunk| Ok((chunk.cannot("read the command's output")?, is_error))).boxed());
        }
        let Some((input, status)) = process.stdin().zip(process.take_status()) else {
            return Err(Error::failed("the cluster did not attach to the command"));
        };
        let exit_code = async move {
            let status = json!(status.await);
            // They are moved here so that they live until the command has ended.
            drop((process, resizer));
            match CommandEnd::of(&status) {
                CommandEnd::Exited(code) => Ok(code),
                CommandEnd::BrokenOff => {
                    Err(Error::failed(format!("the command did not run to its end: {}", explain(&status))))
                }
            }
        };
        let output = stream::select_all(streams).boxed();
        Ok(ExecSession { input: Box::pin(input), output, exit_code: exit_code.boxed() })
    }

    pub async fn tunnel(&self, service: &str, port: u16) -> Result<Box<dyn Tunnel>> {
        let pod = self.finder.running(service).await?;
        let what = format!("forward to port {port} of {service}");
        let attached = self.pods.portforward(name(&pod), &[port]).await;
        let mut forwarder = attached.map_err(|error| not_attached(&what, "pods/portforward", error))?;
        let stream = forwarder.take_stream(port).ok_or_else(|| Error::failed(format!("cannot {what}")))?;
        tokio::spawn(forwarder.join());
        Ok(Box::new(stream))
    }
}

async fn pass_on_sizes(mut local: watch::Receiver<(u16, u16)>, mut remote: mpsc::Sender<TerminalSize>) {
    local.mark_changed();
    while local.changed().await.is_ok() {
        let (width, height) = *local.borrow_and_update();
        drop(remote.send(TerminalSize { width, height }).await);
    }
}

/// The refusal of a WebSocket comes without the server's words, so this says what the user lacks.
fn not_attached(what: impl Display, resource: &str, error: kube::Error) -> Error {
    let failure = ApiFailure::from(error);
    if AccessDenial::of_websocket(&failure) == Some(AccessDenial::NoRole) {
        let message = format!("cannot {what}: the user cannot get and create the resource {resource:?}");
        return Error::failed(message).hint(ASK_FOR_A_ROLE);
    }
    cannot(what, &failure)
}
