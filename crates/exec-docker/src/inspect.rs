//! Looks inside a deployment: `status`, `logs` and `exec`.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use bollard::container::LogOutput;
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use shipway_exec::{
    Error, ExecRequest, ExecSession, LogLine, LogRequest, Replica, ReplicaState, Result, WorkloadStatus,
};
use tokio_util::task::AbortOnDropHandle;

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::observe::{Container, Status};
use crate::pod::Pod;
use crate::probe::exec_exit_code;

fn replica(pod: &Pod) -> Option<Replica> {
    let main = pod.main()?.seen.as_ref()?;
    // A pod is as well as its worst container.
    let worst = pod
        .lasting()
        .filter_map(|member| member.seen.as_ref())
        .find(|seen| main.is_up() && seen.status != Status::RUNNING)
        .unwrap_or(main);
    let is_job = main.is_of_a_job();
    let state = match (worst.status, worst.exit_code()) {
        (Status::EXITED, Some(0)) if is_job => ReplicaState::Completed,
        (Status::EXITED, Some(0 | 137 | 143)) if !is_job => ReplicaState::Stopped,
        (Status::EXITED, _) => ReplicaState::Failed,
        (Status::RUNNING, _) => ReplicaState::Running,
        (Status::RESTARTING, _) => ReplicaState::Restarting,
        (Status::CREATED, _) => ReplicaState::Other("created"),
        (Status::PAUSED, _) => ReplicaState::Other("paused"),
        (Status::REMOVING, _) => ReplicaState::Other("removing"),
        (Status::DEAD, _) => ReplicaState::Other("dead"),
        _ => ReplicaState::Other("unknown"),
    };
    let published = pod.seen().flat_map(|container| &container.ports).filter_map(|port| {
        let address = SocketAddr::new(port.ip.as_ref()?.parse::<IpAddr>().ok()?, port.public_port?);
        Some((port.private_port, address.to_string()))
    });
    Some(Replica {
        name: pod.name.clone(),
        state,
        detail: format!("{} {}", worst.label(label::CONTAINER), worst.detail).trim().to_owned(),
        image: main.image.clone(),
        published: published.collect(),
    })
}

impl Engine {
    async fn pods_by_name(&self) -> Result<BTreeMap<String, Vec<Pod>>> {
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in Pod::all(&self.containers().await?) {
            let name = pod.seen().next().map(|container| container.label(label::NAME).to_owned());
            by_name.entry(name.unwrap_or_default()).or_default().push(pod);
        }
        // What serves comes first, and a version that failed after it.
        by_name.values_mut().for_each(|pods| pods.sort_by_key(|pod| (!pod.is_up(), pod.replica)));
        Ok(by_name)
    }

    pub async fn workload_statuses(&self) -> Result<Vec<WorkloadStatus>> {
        let by_name = self.pods_by_name().await?.into_iter();
        Ok(by_name
            .map(|(name, pods)| WorkloadStatus { name, replicas: pods.iter().filter_map(replica).collect() })
            .collect())
    }

    pub async fn workload_logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        let mut logs = Vec::new();
        for (name, pods) in self
            .pods_by_name()
            .await?
            .iter()
            .filter(|(name, _)| request.names.is_empty() || request.names.contains(name))
        {
            let source = |pod: &Pod, container: &Container| {
                let replica = if pods.iter().any(|other| other.replica > 1) {
                    format!(".{}", pod.replica)
                } else {
                    String::new()
                };
                let part = Some(container.label(label::CONTAINER))
                    .filter(|part| !part.is_empty())
                    .map(|part| format!("/{part}"));
                let ended = if !pod.is_up() && pods.iter().any(Pod::is_up) { " (stopped)" } else { "" };
                format!("{name}{replica}{}{ended}", part.unwrap_or_default())
            };
            for (pod, container) in pods.iter().flat_map(|pod| pod.seen().map(move |container| (pod, container))) {
                if container.role() != role::ANCHOR {
                    let source = source(pod, container);
                    logs.push(
                        self.log(&container.id, request.follow, request.tail)
                            .map_ok(move |text| LogLine { source: source.clone(), text })
                            .boxed(),
                    );
                }
            }
        }
        Ok(if request.follow { stream::select_all(logs).boxed() } else { stream::iter(logs).flatten().boxed() })
    }

    pub async fn exec_in_service(&self, request: ExecRequest) -> Result<ExecSession> {
        let pods = self.pods_by_name().await?.remove(&request.name).unwrap_or_default();
        let Some(main) = pods.iter().find(|pod| pod.is_up()).and_then(Pod::main) else {
            return Err(
                Error::failed(format!("{:?} is not running", request.name)).hint("`shipway status` shows what is")
            );
        };
        let has_terminal = request.terminal.is_some();
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            tty: Some(has_terminal),
            env: std::env::var("TERM").ok().filter(|_| has_terminal).map(|term| vec![format!("TERM={term}")]),
            cmd: Some(request.command),
            ..Default::default()
        };
        let (id, output, input) =
            self.attach(&main.id, config).await.cannot(format_args!("run a command in {:?}", request.name))?;
        let resizing = request.terminal.map(|mut size| {
            let (docker, id) = (self.docker.clone(), id.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                size.mark_changed();
                while size.changed().await.is_ok() {
                    let (columns, rows) = *size.borrow_and_update();
                    // A command that has ended has no terminal to resize.
                    drop(docker.resize_exec(&id, ResizeExecOptions { w: columns.into(), h: rows.into() }).await);
                }
            }))
        });
        let output = output.map(|chunk| {
            let chunk = chunk.cannot("read the command's output")?;
            let is_error = matches!(chunk, LogOutput::StdErr { .. });
            Ok((chunk.into_bytes(), is_error))
        });
        let docker = self.docker.clone();
        let exit_code = async move {
            drop(resizing);
            Ok(exec_exit_code(&docker, &id).await? as i32)
        };
        Ok(ExecSession { input, output: output.boxed(), exit_code: exit_code.boxed() })
    }
}
