//! Runs a job to completion. Its containers stay until its next run, for their logs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use shipway_exec::{Error, ErrorKind, Executor, Preview, Result, Run};
use shipway_ops::lines::Tail;
use shipway_ops::workload::preview_job;
use shipway_schema::spec::{JobSpec, op_type};
use shipway_schema::{Outputs, Retention};

use crate::engine::Engine;
use crate::names::role;
use crate::pod::{Placement, Pod};

pub(crate) struct RunJob(pub Arc<Engine>);

impl RunJob {
    /// The pod of a run that was cut off, if it is still running or has succeeded since. The job must not run twice.
    fn resumable(pods: &[Pod], version: &str, spec: &JobSpec, run: &Run<'_>) -> Option<Pod> {
        let is_asked_again = run.is_named() && (spec.manual || spec.schedule.is_some());
        let has_succeeded = |pod: &Pod| pod.main().and_then(|main| main.seen.as_ref()?.exit_code()) == Some(0);
        pods.iter()
            .find(|pod| {
                run.resumes() && pod.version == version && (pod.is_up() || has_succeeded(pod) && !is_asked_again)
            })
            .cloned()
    }

    async fn complete(&self, pod: &Pod, is_resumed: bool, title: &str, run: &Run<'_>) -> Result<()> {
        let engine = &self.0;
        for init in pod.with_role(role::INIT).filter(|_| !is_resumed) {
            engine.start_member(init, title).await?;
            engine.complete(&init.id, &init.title(title), run.timeout(), &|line| run.log(line), run).await?;
        }
        if !is_resumed {
            engine.start_pod(pod, title).await?;
        }
        for main in pod.with_role(role::MAIN) {
            engine.complete(&main.id, title, run.timeout(), &|line| run.log(line), run).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Executor for RunJob {
    type Spec = JobSpec;
    const OP_TYPE: &'static str = op_type::RUN_JOB;

    fn retention(&self, _: &JobSpec) -> Retention {
        Retention::Memory
    }

    async fn preview(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Preview> {
        crate::pod::check(&spec.workload, run)?;
        let mut preview = preview_job(spec, spec.manual || spec.schedule.is_some(), run)?;
        if spec.schedule.is_some() {
            preview.notes.push(format!(
                "`schedule` applies to clusters; on Docker, `shipway up {}` runs it",
                spec.workload.name
            ));
        }
        Ok(preview)
    }

    async fn execute(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Outputs> {
        let (engine, title) = (&self.0, format!("job {:?}", spec.workload.name.as_str()));
        let version = engine.version(&spec.workload, &spec.instances, run)?;
        let pods = Pod::of(&engine.containers().await?, run);
        let resumed = Self::resumable(&pods, &version, spec, run);
        engine
            .remove_pods(
                pods.iter()
                    .filter(|pod| resumed.as_ref().is_none_or(|resumed| resumed.name != pod.name))
                    .collect::<Vec<_>>(),
            )
            .await?;
        let placement =
            Placement { replica: 1, address: None, is_named: false, ports: &BTreeMap::new(), inherited: Vec::new() };
        let (pod, is_resumed) = match resumed {
            Some(pod) => (pod, true),
            None => (engine.create_pod(&spec.workload, &version, &placement, run).await?, false),
        };
        match self.complete(&pod, is_resumed, &title, run).await {
            // A migration is safer finished than cut. The next run waits for it.
            Err(error) if error.kind == ErrorKind::Interrupted => {
                run.warn(format!("{title} goes on in the engine"), &[]);
                Err(error)
            }
            Err(error) => {
                // Asked to stop, it might exit with 0, and the next run would take that for a success.
                engine.abort_pod(&pod, false).await?;
                Err(Error {
                    hint: error.hint.clone().or_else(|| Some(format!("shipway logs {}", spec.workload.name))),
                    ..error
                })
            }
            Ok(()) => engine.abort_pod(&pod, spec.workload.has_volume()).await.map(|()| Outputs::new()),
        }
    }

    async fn delete(&self, _: &JobSpec, run: &Run<'_>) -> Result<()> {
        self.0.remove_workload(run).await
    }
}

impl Engine {
    /// Shows a started container's log as it runs, and waits until it has succeeded. Gives its last lines.
    pub async fn complete(
        &self,
        container: &str,
        title: &str,
        timeout: Duration,
        show: &(dyn Fn(&str) + Sync),
        run: &Run<'_>,
    ) -> Result<Vec<String>> {
        run.release_slot();
        run.progress("running");
        let mut tail = Tail::default();
        let follow = async {
            // A log driver that cannot be read from is no reason to fail.
            let mut lines = std::pin::pin!(self.log(container, true, None));
            while let Some(Ok(line)) = lines.next().await {
                show(&line);
                tail.push(line);
            }
        };
        let ended = async { tokio::join!(self.exit(container), follow).0.map(Some) };
        let error =
            match run.interruptible(async { tokio::time::timeout(timeout, ended).await.unwrap_or(Ok(None)) }).await? {
                Some(exit) if exit.code == 0 => None,
                Some(exit) => Some(Error::failed(format!("{title} {exit}"))),
                None => Some(
                    Error::failed(format!("{title} did not complete within {} s", timeout.as_secs_f64()))
                        .hint("if it is only slow, raise its `timeout`"),
                ),
            };
        // Following a log can miss the last lines of a container that ends quickly.
        let (followed, last) = (tail.lines(), self.tail(container).await);
        let shown = (0..=last.len()).rev().find(|&count| followed.ends_with(&last[..count])).unwrap_or_default();
        last[shown..].iter().for_each(|line| show(line));
        let log = if last.is_empty() { followed } else { last };
        match error {
            Some(error) => Err(error.with_log(log)),
            None => Ok(log),
        }
    }
}
