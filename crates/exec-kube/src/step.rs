//! Runs a provider's step as a pod.
//!
//! Its request is mounted from a Secret. Its result goes to a folder in memory, which a second container holds until it
//! is read through `exec`: a log or a termination message would show it to anyone who may look at pods.

use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use serde_json::json;
use shipway_exec::{Error, ExecRequest, Result, Run};
use shipway_ops::workload::JobOutcome;
use shipway_ops::{RESULT_LIMIT, StepCall, StepRunner, Stepped, random_hex};
use shipway_readiness::Verdict as Readiness;
use shipway_schema::Json;

use crate::api::{is_leaving, items, name};
use crate::backend::Kube;
use crate::cluster::role;
use crate::completion::Completion;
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
    fn step_pod(&self, call: &StepCall<'_>, run: &Run<'_>) -> Result<(Wanted, Vec<Wanted>)> {
        let (owner, name) = (&self.main.owner, call.resource.join("step"));
        let mut builder = PodBuilder::new(owner, &name, run);
        let mut step = builder.container("step", call.container, None)?;
        let shared =
            builder.mount(FOLDER, "result", json!({ "emptyDir": { "medium": "Memory", "sizeLimit": "16Mi" } }), false);
        let request = builder.copy(REQUEST, &[("", call.request.as_bytes(), false)], true)?;
        step["volumeMounts"] = items(&step["volumeMounts"]).iter().cloned().chain([shared.clone(), request]).collect();
        let variables = [("SHIPWAY_REQUEST", REQUEST.to_owned()), ("SHIPWAY_RESULT", format!("{FOLDER}/result.json"))];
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
        let mut pod = owner.object("Pod", &format!("{name}-{}", random_hex(3)?), &[]);
        merge(&mut pod, &template);
        Ok((
            Wanted::at_home(owner, pod, run),
            contents.into_iter().map(|body| Wanted::at_home(owner, body, run)).collect(),
        ))
    }

    async fn read_result(&self, pod: &Json, call: &StepCall<'_>, run: &Run<'_>) -> Result<Option<Vec<u8>>> {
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
impl StepRunner for Kube {
    async fn run_step(&self, call: StepCall<'_>, run: &Run<'_>) -> Result<Stepped> {
        let (cluster, (pod, contents)) = (&self.main, self.step_pod(&call, run)?);
        // A step is safe to repeat, but not to run twice at once.
        cluster.delete_all(&cluster.others_of_op(&["Pod"], &[], run).await?, run).await?;
        cluster.ensure_all(&contents, run).await?;
        let live = cluster.carry_out(&pod, Verdict::Missing, call.title, run).await?;
        let outcome = run.interruptible(async {
            let (served, StepCall { title, timeout, log: show, .. }) = (&pod.served, &call);
            let completion =
                Completion { served, live: Arc::clone(&live), container: "step", title, timeout: *timeout, show };
            let outcome = cluster.complete(completion, run).await;
            let result = match &outcome {
                _ if !call.wants_result => None,
                // What a step wrote before it failed tells which secrets to mask in its log.
                JobOutcome::Succeeded(_) | JobOutcome::Failed(_) => self.read_result(&live, &call, run).await?,
                JobOutcome::Overdue(_) | JobOutcome::Unobserved(_) => None,
            };
            Ok(Stepped { ending: outcome.into_result(), result })
        });
        let outcome = outcome.await;
        let removed = cluster.begin_delete(&pod.served, &live, None).await;
        outcome.and_then(|outcome| removed.map(|_| outcome))
    }
}
