//! Looks inside a deployment: `status`, `logs`, `exec` and `forward`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, TerminalSize};
use serde_json::json;
use shipway_exec::{
    Error, ExecRequest, ExecSession, LogLine, LogRequest, Replica, ReplicaState, Result, ResultExt, Tunnel,
    WorkloadStatus,
};
use shipway_ops::lines::lines;
use shipway_readiness::{Trouble, Verdict as Readiness, explain, trouble};
use shipway_schema::{Json, Kind};
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::io::ReaderStream;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Failure, Reply, ReplyExt, encoded, is_leaving, items, name, text};
use crate::cluster::{Cluster, label, label_of, op_of, role};
use crate::kinds::Served;
use crate::pods::is_of;

fn is_serving(pod: &Json) -> bool {
    pod["status"]["phase"] == "Running" && shipway_readiness::verdict(pod) == Readiness::Ready
}

fn replica(pod: &Json) -> Replica {
    let (state, detail) = match (text(pod, "/status/phase"), trouble(pod)) {
        ("Succeeded", _) => (ReplicaState::Completed, String::new()),
        _ if is_serving(pod) => (ReplicaState::Running, String::new()),
        (phase, Some(Trouble::Crashed(crash))) => (
            if phase == "Failed" { ReplicaState::Failed } else { ReplicaState::Restarting },
            format!("{} exited with code {}", crash.container, crash.code),
        ),
        (_, Some(Trouble::Hopeless(why) | Trouble::Unschedulable(why) | Trouble::Blocked(why))) => {
            (ReplicaState::Pending, why)
        }
        ("Failed", None) => (ReplicaState::Failed, explain(&pod["status"])),
        ("Running", None) => (ReplicaState::Unready, String::new()),
        _ => (ReplicaState::Starting, String::new()),
    };
    Replica {
        name: name(pod).to_owned(),
        state,
        detail,
        image: text(pod, "/spec/containers/0/image").to_owned(),
        published: BTreeMap::new(),
    }
}

impl Cluster {
    /// They have none of Shipway's labels, so each is given its workload's name here.
    async fn pods_of_manifests(&self) -> Result<Vec<Json>> {
        let workloads =
            try_join_all(["Deployment", "StatefulSet", "DaemonSet", "Job"].map(|kind| self.own(kind))).await?;
        let workloads: Vec<_> = workloads
            .into_iter()
            .flatten()
            .filter(|workload| op_of(workload).kind() == Some(Kind::Manifests))
            .collect();
        if workloads.is_empty() {
            return Ok(Vec::new());
        }
        let (pods, _) = self
            .api
            .list(&(Served::known("Pod").collection(&self.owner.home) + "?"), false)
            .await
            .cannot("list pods")?;
        let named = pods.into_iter().filter_map(|mut pod| {
            let workload = workloads.iter().find(|workload| is_of(&pod, workload))?;
            pod["metadata"]["labels"][label::NAME] = name(workload).into();
            Some(pod)
        });
        Ok(named.collect())
    }

    /// Those that serve come first, and of those the newest.
    async fn pods_by_name(&self) -> Result<BTreeMap<String, Vec<Json>>> {
        let terms = format!(",{} in ({},{})", label::ROLE, role::SERVICE, role::JOB);
        let (mut pods, more) = tokio::try_join!(self.own_now("Pod", &terms), self.pods_of_manifests())?;
        pods.extend(more);
        pods.retain(|pod| !is_leaving(pod));
        pods.sort_by_cached_key(|pod| Reverse((is_serving(pod), text(pod, "/metadata/creationTimestamp").to_owned())));
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for mut pod in pods {
            (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
            by_name.entry(label_of(&pod, label::NAME).to_owned()).or_default().push(pod);
        }
        by_name.values_mut().for_each(|pods| pods.sort_by_key(|pod| !is_serving(pod)));
        Ok(by_name)
    }

    async fn running_pod(&self, workload: &str) -> Result<Json> {
        let pods = self.pods_by_name().await?.remove(workload).unwrap_or_default();
        pods.into_iter()
            .find(|pod| pod["status"]["phase"] == "Running")
            .ok_or_else(|| Error::failed(format!("{workload:?} is not running")).hint("`shipway status` shows what is"))
    }

    pub async fn statuses(&self) -> Result<Vec<WorkloadStatus>> {
        Ok(self
            .pods_by_name()
            .await?
            .into_iter()
            .map(|(name, pods)| WorkloadStatus { name, replicas: pods.iter().map(replica).collect() })
            .collect())
    }

    pub async fn log(
        &self,
        pod: &Json,
        container: &str,
        query: &str,
    ) -> Reply<impl Stream<Item = Result<String>> + use<>> {
        let path = format!(
            "{}/log?container={}&{query}",
            Served::known("Pod").path(text(pod, "/metadata/namespace"), name(pod)),
            encoded(container)
        );
        let chunks = ReaderStream::new(Box::pin(self.api.lines(&path, "*/*").await?).compat());
        Ok(lines(chunks.map(|chunk| ResultExt::cannot(chunk, "read a pod's log"))))
    }

    pub async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        let query = format!(
            "follow={}{}",
            request.follow,
            request.tail.map(|lines| format!("&tailLines={lines}")).unwrap_or_default()
        );
        let mut logs = Vec::new();
        let mut by_name = self.pods_by_name().await?;
        by_name.retain(|name, _| request.names.is_empty() || request.names.contains(name));
        for (workload, pods) in &by_name {
            let containers: Vec<_> = pods
                .iter()
                .flat_map(|pod| {
                    ["initContainers", "containers"]
                        .into_iter()
                        .flat_map(|key| items(&pod["spec"][key]))
                        .map(move |container| (pod, text(container, "/name")))
                })
                .collect();
            for (pod, container) in containers {
                let replica = if pods.len() > 1 {
                    format!(".{}", name(pod).rsplit('-').next().unwrap_or_default())
                } else {
                    String::new()
                };
                let source = if container == text(pod, "/spec/containers/0/name") {
                    format!("{workload}{replica}")
                } else {
                    format!("{workload}{replica}/{container}")
                };
                // A container that has not started has no log.
                let log = self
                    .log(pod, container, &query)
                    .await
                    .unless(&[400, 404])
                    .cannot(format!("read the log of {source}"))?;
                logs.extend(log.map(|log| log.map_ok(move |text| LogLine { source: source.clone(), text }).boxed()));
            }
        }
        Ok(if request.follow { stream::select_all(logs).boxed() } else { stream::iter(logs).flatten().boxed() })
    }

    pub async fn exec(&self, request: ExecRequest) -> Result<ExecSession> {
        let pod = self.running_pod(&request.name).await?;
        self.exec_in(name(&pod), text(&pod, "/spec/containers/0/name"), request).await
    }

    fn pods(&self) -> kube::Api<Pod> {
        kube::Api::namespaced(self.api.client.clone(), &self.owner.home)
    }

    pub async fn exec_in(&self, pod: &str, container: &str, request: ExecRequest) -> Result<ExecSession> {
        let has_terminal = request.terminal.is_some();
        let options = AttachParams::default()
            .container(container)
            .stdin(true)
            .stderr(!has_terminal)
            .tty(has_terminal)
            .max_stdout_buf_size(1 << 16)
            .max_stdin_buf_size(1 << 16);
        let mut process = self
            .pods()
            .exec(pod, request.command, &options)
            .await
            .map_err(|error| denied("pods/exec", error).cannot(format!("run a command in the pod {pod}")))?;
        let resizing = request.terminal.zip(process.terminal_size()).map(|(mut size, mut sender)| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                size.mark_changed();
                while size.changed().await.is_ok() {
                    let (width, height) = *size.borrow_and_update();
                    drop(futures::SinkExt::send(&mut sender, TerminalSize { width, height }).await);
                }
            }))
        });
        let streams =
            [(process.stdout(), false), (process.stderr(), true)].into_iter().filter_map(|(reader, is_error)| {
                Some(
                    ReaderStream::new(reader?)
                        .map(move |chunk| Ok((ResultExt::cannot(chunk, "read the command's output")?, is_error)))
                        .boxed(),
                )
            });
        let output = stream::select_all(streams).boxed();
        let Some((input, status)) = process.stdin().zip(process.take_status()) else {
            return Err(Error::failed("the cluster did not attach to the command"));
        };
        let exit_code = async move {
            let status = json!(status.await);
            drop((process, resizing));
            let code = items(&status["details"]["causes"])
                .iter()
                .find(|cause| cause["reason"] == "ExitCode")
                .and_then(|cause| text(cause, "/message").parse().ok());
            code.or((status["status"] == "Success").then_some(0))
                .ok_or_else(|| Error::failed(format!("the command did not run to its end: {}", explain(&status))))
        };
        Ok(ExecSession { input: Box::pin(input), output, exit_code: exit_code.boxed() })
    }

    pub async fn tunnel(&self, service: &str, port: u16) -> Result<Box<dyn Tunnel>> {
        let (pod, what) = (self.running_pod(service).await?, format!("forward to port {port} of {service}"));
        let mut forwarder = self
            .pods()
            .portforward(name(&pod), &[port])
            .await
            .map_err(|error| denied("pods/portforward", error).cannot(&what))?;
        let stream = forwarder.take_stream(port).ok_or_else(|| Error::failed(format!("cannot {what}")))?;
        tokio::spawn(forwarder.join());
        Ok(Box::new(stream))
    }
}

/// The refusal of a WebSocket comes without the server's words.
fn denied(resource: &str, error: kube::Error) -> Failure {
    let failure = Failure::from(error);
    if failure.message.contains("403") {
        Failure { code: 403, message: format!("the user cannot get and create the resource {resource:?}"), ..failure }
    } else {
        failure
    }
}
