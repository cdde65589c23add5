//! The ways into a deployment for a provider's step: a one-off pod in its namespace, and a tunnel to a service.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::future::try_join_all;
use shipway_exec::{
    Connection, Ended, Error, ExecRequest, Inside, OneOffCall, Place, RESULT_LIMIT, Result, Run, Tunnel,
};
use shipway_ops::lease::Heartbeat;
use shipway_ops::random_hex;
use shipway_readiness::Verdict;
use shipway_schema::Json;
use shipway_workload::Completion;
use shipway_workload::one_off::{OneOffDriver, first_lines, run_one_off};

use crate::api::fields::{has_ended, is_terminating, kind, name};
use crate::api::{Api, IN_CLUSTER, ReplyExt, Served, pod_log};
use crate::cluster::Mirrors;
use crate::inspect::Attacher;
use crate::make::step::{HOLDER_CONTAINER, RESULT_FILE, STEP_CONTAINER, step_objects};
use crate::memo::locked;
use crate::objects::{Applier, Deleter, Diff, Wanted};
use crate::owner::ObjectOwner;
use crate::parts::Parts;
use crate::workload::pods::container_state;
use crate::workload::{Followed, LogFollower, Wait, Waiter};

pub(crate) struct Steps {
    connection: Arc<Connection>,
    heartbeat: Heartbeat,
    api: Arc<Api>,
    owner: Arc<ObjectOwner>,
    mirrors: Arc<Mirrors>,
    applier: Arc<Applier>,
    deleter: Arc<Deleter>,
    waiter: Arc<Waiter>,
    follower: Arc<LogFollower>,
    attacher: Arc<Attacher>,
    /// The names of the pods that this run has made.
    started: Mutex<HashSet<String>>,
}

pub(crate) struct StepPod {
    pod: Arc<Json>,
    /// The ConfigMaps and Secrets that it mounts. No other pod has them.
    contents: Vec<Arc<Json>>,
}

impl Steps {
    pub fn new(parts: &Parts, connection: Arc<Connection>, attacher: Arc<Attacher>, heartbeat: Heartbeat) -> Self {
        Self {
            connection,
            heartbeat,
            api: parts.api.clone(),
            owner: parts.owner.clone(),
            mirrors: parts.mirrors.clone(),
            applier: parts.applier.clone(),
            deleter: parts.deleter.clone(),
            waiter: parts.waiter.clone(),
            follower: parts.log_follower.clone(),
            attacher,
            started: Mutex::default(),
        }
    }

    /// It does not wait until they are gone.
    async fn delete_each(&self, objects: &[Arc<Json>]) -> Result<()> {
        let delete = async |object: &Json| self.deleter.begin(&Served::known(kind(object)), object, None).await;
        let deletions: Vec<_> = objects.iter().map(|object| delete(object)).collect();
        try_join_all(deletions).await?;
        Ok(())
    }
}

fn holder_readiness(pod: &Json) -> Verdict {
    if !container_state(pod, HOLDER_CONTAINER)["running"].is_null() {
        Verdict::Ready
    } else if has_ended(pod) || is_terminating(pod) {
        Verdict::failed("its pod was ended")
    } else {
        Verdict::pending("the container that holds its result has not started")
    }
}

#[async_trait]
impl Inside for Steps {
    fn place(&self) -> Place {
        let context = &self.api.context;
        Place {
            target: "kube".into(),
            context: (context != IN_CLUSTER).then(|| context.clone()),
            server: self.api.server.clone(),
            namespace: Some(self.owner.home.clone()),
        }
    }

    async fn one_off(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
        run_one_off(self, call, run).await
    }

    async fn tunnel(&self, service: &str, port: u16, _: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        self.attacher.tunnel(service, port).await
    }
}

#[async_trait]
impl OneOffDriver for Steps {
    type Handle = StepPod;

    fn has_lock(&self) -> bool {
        self.heartbeat.has_taken_lock()
    }

    async fn remove_stale(&self, run: &Run<'_>) -> Result<()> {
        let mut stale = self.mirrors.made_by(&run.op().id, &["Pod"]).await?;
        stale.retain(|pod| !locked(&self.started).contains(name(pod)));
        self.deleter.delete_all(&stale, run).await
    }

    async fn create(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<StepPod> {
        let name = call.name.join(&format!("step-{}", random_hex(3)?));
        let objects = step_objects(&self.owner, &self.connection, &name, call, run)?;
        let pod = Wanted::at_home(&self.owner, objects.pod, run);
        locked(&self.started).insert(pod.name().to_owned());
        let mut contents = Vec::new();
        let created = async {
            for body in objects.contents {
                let content = Wanted::at_home(&self.owner, body, run);
                contents.push(self.applier.carry_out(&content, Diff::Missing, &content.title(), run).await?);
            }
            self.applier.carry_out(&pod, Diff::Missing, call.title, run).await
        };
        match created.await {
            Ok(pod) => Ok(StepPod { pod, contents }),
            Err(error) => {
                // What stays is swept by the next run that takes the lock.
                drop(self.delete_each(&contents).await);
                Err(error)
            }
        }
    }

    async fn complete(&self, step: &StepPod, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Completion> {
        let followed = Followed {
            served: &Served::known("Pod"),
            live: Arc::clone(&step.pod),
            container: STEP_CONTAINER,
            title: call.title,
            timeout: call.timeout,
            show: call.log,
        };
        Ok(self.follower.complete(followed, run).await)
    }

    async fn read_result(&self, step: &StepPod, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Option<Vec<u8>>> {
        let served = Served::known("Pod");
        let usual = Wait::new(&served, Arc::clone(&step.pod), call.title, run);
        self.waiter.wait(Wait { timeout: call.timeout, judge: &holder_readiness, ..usual }, run).await?;

        let script = format!("[ ! -e {RESULT_FILE} ] || head -c {} {RESULT_FILE}", RESULT_LIMIT + 1);
        let command = vec!["sh".into(), "-c".into(), script];
        let request = ExecRequest { name: String::new(), command, terminal: None };
        let mut session = self.attacher.exec_in(name(&step.pod), HOLDER_CONTAINER, request).await?;
        let mut result = Vec::new();
        while let Some((bytes, is_error)) = session.output.try_next().await? {
            if !is_error {
                result.extend_from_slice(&bytes);
            }
        }
        if session.exit_code.await? != 0 {
            return Err(Error::failed(format!("cannot read the result of {}", call.title))
                .hint("any user must be able to read the file"));
        }
        Ok(Some(result))
    }

    async fn read_output(&self, step: &StepPod) -> Result<Vec<String>> {
        first_lines(pod_log(&self.api, &step.pod, STEP_CONTAINER, "").await.cannot("read a pod's log")?).await
    }

    async fn remove(&self, step: &StepPod) -> Result<()> {
        self.delete_each(&[std::slice::from_ref(&step.pod), &step.contents].concat()).await
    }
}
