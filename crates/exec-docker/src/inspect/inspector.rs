//! Answers `status`, `logs` and `exec`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bollard::container::LogOutput;
use bollard::models::ExecConfig;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use shipway_exec::{Error, ExecRequest, ExecSession, LogLine, LogRequest, Result, WorkloadStatus};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::execs::{Attached, Execs};
use crate::engine::logs::{Logs, Until};
use crate::engine::result::DockerResult;
use crate::inspect::replica::{log_source, replica};
use crate::names::{label, role};
use crate::observe::lister::Lister;
use crate::pod::model::Pod;

pub(crate) struct Inspector {
    pub lister: Arc<Lister>,
    pub logs: Arc<Logs>,
    pub execs: Arc<Execs>,
}

impl Inspector {
    pub async fn statuses(&self) -> Result<Vec<WorkloadStatus>> {
        let mut statuses = Vec::new();
        for (name, pods) in self.pods_by_workload().await? {
            statuses.push(WorkloadStatus { name, replicas: pods.iter().filter_map(replica).collect() });
        }
        Ok(statuses)
    }

    pub async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        let mut workloads = self.pods_by_workload().await?;
        if !request.names.is_empty() {
            workloads.retain(|name, _| request.names.contains(name));
        }
        let until = if request.follow { Until::Exit } else { Until::Now };
        let mut logs = Vec::new();
        for (name, pods) in &workloads {
            for pod in pods {
                for container in pod.listed().filter(|container| container.role() != role::ANCHOR) {
                    let source = log_source(name, pods, pod, container);
                    let lines = self.logs.read(&container.id, until, request.tail);
                    logs.push(lines.map_ok(move |text| LogLine { source: source.clone(), text }).boxed());
                }
            }
        }
        Ok(if request.follow { stream::select_all(logs).boxed() } else { stream::iter(logs).flatten().boxed() })
    }

    pub async fn exec(&self, request: ExecRequest) -> Result<ExecSession> {
        let pods = self.pods_by_workload().await?.remove(&request.name).unwrap_or_default();
        let Some(main) = pods.iter().find(|pod| pod.is_up()).and_then(Pod::main) else {
            return Err(
                Error::failed(format!("{:?} is not running", request.name)).hint("`shipway status` shows what is")
            );
        };
        let has_terminal = request.terminal.is_some();
        let term = if has_terminal { std::env::var("TERM").ok() } else { None };
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            tty: Some(has_terminal),
            env: term.map(|term| vec![format!("TERM={term}")]),
            cmd: Some(request.command),
            ..Default::default()
        };
        let started = self.execs.start(&main.id, config).await;
        let Attached { id, output, input } = started.cannot(format_args!("run a command in {:?}", request.name))?;
        let resizing = request
            .terminal
            .map(|size| AbortOnDropHandle::new(tokio::spawn(follow_size(self.execs.clone(), id.clone(), size))));
        let output = output.map(|chunk| {
            let chunk = chunk.cannot("read the command's output")?;
            let is_error = matches!(chunk, LogOutput::StdErr { .. });
            Ok((chunk.into_bytes(), is_error))
        });
        let execs = self.execs.clone();
        let exit_code = async move {
            drop(resizing);
            Ok(execs.exit_code(&id).await? as i32)
        };
        Ok(ExecSession { input, output: output.boxed(), exit_code: exit_code.boxed() })
    }

    async fn pods_by_workload(&self) -> Result<BTreeMap<String, Vec<Pod>>> {
        let mut workloads = BTreeMap::<String, Vec<Pod>>::new();
        for pod in Pod::all(&self.lister.containers().await?) {
            let name = pod.listed().next().map(|container| container.label(label::NAME).to_owned());
            workloads.entry(name.unwrap_or_default()).or_default().push(pod);
        }
        for pods in workloads.values_mut() {
            // What serves comes first, and a version that failed after it.
            pods.sort_by_key(|pod| (!pod.is_up(), pod.replica));
        }
        Ok(workloads)
    }
}

/// Keeps the terminal of the command `id` as large as the user's.
async fn follow_size(execs: Arc<Execs>, id: String, mut size: watch::Receiver<(u16, u16)>) {
    size.mark_changed();
    while size.changed().await.is_ok() {
        let (columns, rows) = *size.borrow_and_update();
        execs.resize(&id, columns, rows).await;
    }
}
