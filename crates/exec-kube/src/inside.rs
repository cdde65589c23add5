//! The ways into a deployment: a one-off pod in its namespace, and a tunnel to one of its services.
//!
//! A pod's request is mounted from a Secret. Its result goes to a folder in memory, which a second container holds until it
//! is read through `exec`: a log or a termination message would show it to anyone who may look at pods.

use std::sync::{Arc, PoisonError};

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::future::try_join_all;
use serde_json::json;
use shipway_exec::{
    Ended, Error, ExecRequest, ImageSource, Inside, OneOffCall, Place, REQUEST_VARIABLE, RESULT_LIMIT, RESULT_VARIABLE,
    Result, Run, Tunnel,
};
use shipway_ops::random_hex;
use shipway_readiness::Verdict as Readiness;
use shipway_schema::Json;
use shipway_workload::Completion;
use shipway_workload::one_off::{OneOffDriver, first_lines, run_one_off};

use crate::api::{ReplyExt, is_leaving, items, name, text};
use crate::backend::Kube;
use crate::cluster::role;
use crate::completion::Followed;
use crate::image::mirrored;
use crate::kinds::Served;
use crate::patch::{merge, part};
use crate::pod::{PodBuilder, patched};
use crate::pods::has_ended;
use crate::verdict::{Verdict, Wanted};
use crate::wait::Wait;

const FOLDER: &str = "/shipway/step";
const REQUEST: &str = "/shipway/request.json";
const HOLDER_IMAGE: &str = "busybox:1.37";

impl Kube {
    fn step_pod(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<(Wanted, Vec<Wanted>)> {
        let (owner, name) = (&self.main.owner, call.name.join(&format!("step-{}", random_hex(3)?)));
        let mut builder = PodBuilder::new(owner, &name, run);
        let mut step = builder.container("step", call.container, None)?;
        if call.image == ImageSource::Written {
            step["image"] = mirrored(&self.connection, call.container.image.reference.expose()).into();
        }
        let shared =
            builder.mount(FOLDER, "result", json!({ "emptyDir": { "medium": "Memory", "sizeLimit": "16Mi" } }), false);
        let request = builder.copy(REQUEST, &[("", call.request.as_bytes(), false)], true)?;
        step["volumeMounts"] = items(&step["volumeMounts"]).iter().cloned().chain([shared.clone(), request]).collect();
        let variables = [(REQUEST_VARIABLE, REQUEST.to_owned()), (RESULT_VARIABLE, format!("{FOLDER}/result.json"))];
        step["env"] = items(&step["env"])
            .iter()
            .cloned()
            .chain(variables.map(|(name, value)| json!({ "name": name, "value": value })))
            .collect();
        // A run that is killed leaves it behind, so it ends by itself.
        let lifetime = call.timeout.as_secs() + 120;
        let holder = json!({
        "name": "holder", "image": mirrored(&self.connection, HOLDER_IMAGE), "imagePullPolicy": "IfNotPresent", "volumeMounts": [shared],
        "command": ["sh", "-c", format!("trap exit TERM; sleep {lifetime} & wait")],
        "securityContext": part(call.container, "container")["securityContext"],
        "resources": { "limits": { "cpu": "200m", "memory": "32Mi" }, "requests": { "cpu": "10m", "memory": "16Mi" } },
        });
        let containers: Vec<_> =
            [patched(step, call.container)].into_iter().chain(call.wants_result.then_some(holder)).collect();
        let spec = json!({ "containers": containers, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "activeDeadlineSeconds": lifetime });
        let (template, contents) =
            builder.finish(role::STEP, spec, call.container, self.connection.place.pull_secret.as_deref());
        let mut pod = owner.object("Pod", name.as_str(), &[]);
        merge(&mut pod, &template);
        Ok((
            Wanted::at_home(owner, pod, run),
            contents.into_iter().map(|body| Wanted::at_home(owner, body, run)).collect(),
        ))
    }

    async fn delete_each(&self, objects: &[Arc<Json>]) -> Result<()> {
        let delete =
            async |object: &Json| self.main.begin_delete(&Served::known(text(object, "/kind")), object, None).await;
        try_join_all(objects.iter().map(|object| delete(object)).collect::<Vec<_>>()).await.map(drop)
    }

    async fn read_held_result(&self, pod: &Json, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Option<Vec<u8>>> {
        let holds = |pod: &Json| {
            items(&pod["status"]["containerStatuses"])
                .iter()
                .any(|status| status["name"] == "holder" && !status["state"]["running"].is_null())
        };
        let judge = |pod: &Json| {
            if holds(pod) {
                Readiness::Ready
            } else if has_ended(pod) || is_leaving(pod) {
                Readiness::Failed("its pod was ended".into())
            } else {
                Readiness::Pending("the container that holds its result has not started".into())
            }
        };
        let served = Served::known("Pod");
        let wait =
            Wait { timeout: call.timeout, judge: &judge, ..Wait::new(&served, Arc::new(pod.clone()), call.title, run) };
        self.main.wait(wait, run).await?;
        let script = format!("[ ! -e {FOLDER}/result.json ] || head -c {} {FOLDER}/result.json", RESULT_LIMIT + 1);
        let request =
            ExecRequest { name: String::new(), command: vec!["sh".into(), "-c".into(), script], terminal: None };
        let mut session = self.main.exec_in(name(pod), "holder", request).await?;
        let mut result = Vec::new();
        while let Some((bytes, is_error)) = session.output.try_next().await? {
            result.extend(bytes.iter().filter(|_| !is_error));
        }
        match session.exit_code.await? {
            0 => Ok(Some(result)),
            _ => Err(Error::failed(format!("cannot read the result of {}", call.title))
                .hint("any user must be able to read the file")),
        }
    }
}

#[async_trait]
impl Inside for Kube {
    fn place(&self) -> Place {
        let api = &self.main.api;
        Place {
            target: "kube".into(),
            context: Some(api.context.clone()).filter(|context| context != crate::api::IN_CLUSTER),
            server: api.server.clone(),
            namespace: Some(self.main.owner.home.clone()),
        }
    }

    async fn one_off(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
        run_one_off(self, call, run).await
    }

    async fn tunnel(&self, service: &str, port: u16, _: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        self.main.tunnel(service, port).await
    }
}

pub(crate) struct OneOffPod {
    pod: Arc<Json>,
    /// The ConfigMaps and Secrets that it mounts. No other pod has them.
    contents: Vec<Arc<Json>>,
}

#[async_trait]
impl OneOffDriver for Kube {
    type Handle = OneOffPod;

    fn has_lock(&self) -> bool {
        self.heartbeat.has_taken_lock()
    }

    async fn remove_stale(&self, run: &Run<'_>) -> Result<()> {
        let mut stale = self.main.others_of_op(&["Pod"], &[], run).await?;
        stale.retain(|pod| !self.one_offs.lock().unwrap_or_else(PoisonError::into_inner).contains(name(pod)));
        self.main.delete_all(&stale, run).await
    }

    async fn create(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<OneOffPod> {
        let cluster = &self.main;
        let (pod, wanted) = self.step_pod(call, run)?;
        self.one_offs.lock().unwrap_or_else(PoisonError::into_inner).insert(pod.name().to_owned());
        let mut contents = Vec::new();
        let created = async {
            for content in &wanted {
                contents.push(cluster.carry_out(content, Verdict::Missing, &content.title(), run).await?);
            }
            cluster.carry_out(&pod, Verdict::Missing, call.title, run).await
        };
        match created.await {
            Ok(pod) => Ok(OneOffPod { pod, contents }),
            Err(error) => {
                // What stays is swept by the next run that takes the lock.
                drop(self.delete_each(&contents).await);
                Err(error)
            }
        }
    }

    async fn complete(&self, one_off: &OneOffPod, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Completion> {
        let followed = Followed {
            served: &Served::known("Pod"),
            live: Arc::clone(&one_off.pod),
            container: "step",
            title: call.title,
            timeout: call.timeout,
            show: call.log,
        };
        Ok(self.main.complete(followed, run).await)
    }

    async fn read_result(&self, one_off: &OneOffPod, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Option<Vec<u8>>> {
        self.read_held_result(&one_off.pod, call, run).await
    }

    async fn read_output(&self, one_off: &OneOffPod) -> Result<Vec<String>> {
        first_lines(self.main.log(&one_off.pod, "step", "").await.cannot("read a pod's log")?).await
    }

    async fn remove(&self, one_off: &OneOffPod) -> Result<()> {
        self.delete_each(&[std::slice::from_ref(&one_off.pod), &one_off.contents].concat()).await
    }
}
