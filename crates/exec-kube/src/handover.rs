//! Passes a service's claims from one workload to another: when it is renamed, adopted, or becomes a StatefulSet.
//!
//! The old one is scaled to 0, and not deleted, so that it can come back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use shipway_exec::{Error, Result, Run};
use shipway_schema::Json;
use shipway_workload::service::Neighbour;

use crate::api::{ReplyExt, is_leaving, name, namespace, text, uid};
use crate::cluster::{Cluster, annotation, annotation_of, label, label_of};
use crate::kinds::Served;
use crate::pods::{claims_of, has_ended, is_of};
use crate::verdict::Wanted;

/// A workload that a service's takes the place of.
pub(crate) struct Predecessor {
    pub live: Arc<Json>,
    /// It has one of the service's claims, so it stops first.
    pub shares_data: bool,
    /// It is an entry's that has left the stack, and is removed with that.
    pub is_another_ops: bool,
}

impl Predecessor {
    pub fn served(&self) -> Served {
        Served::known(text(&self.live, "/kind"))
    }

    pub fn title(&self) -> String {
        format!("{} {}", text(&self.live, "/kind"), name(&self.live))
    }

    pub fn shares_a_claim_with(&self, workload: &Wanted) -> bool {
        share_a_claim(pod_spec(&self.live), pod_spec(&workload.body))
    }

    fn path(&self) -> String {
        self.served().path(namespace(&self.live), name(&self.live))
    }
}

fn pod_spec(workload: &Json) -> &Json {
    &workload["spec"]["template"]["spec"]
}

fn share_a_claim(one: &Json, other: &Json) -> bool {
    claims_of(one).any(|claim| claims_of(other).any(|same| same == claim))
}

impl Cluster {
    pub async fn predecessors(&self, wanted: &Wanted, service: &str, run: &Run<'_>) -> Result<Vec<Predecessor>> {
        let (mut candidates, sets) = tokio::try_join!(self.own("Deployment"), self.own("StatefulSet"))?;
        candidates.extend(sets);
        if wanted.served.kind != "Deployment" && !run.was_deployed() {
            let served = Served::known("Deployment");
            let same_name = self.claim(&served, &wanted.namespace, service, run).await?;
            if same_name.is_some_and(|live| !self.owner.owns(&live)) {
                let whole = self.api.get(&served.path(&wanted.namespace, service)).await;
                candidates.extend(whole.unless(&[404]).cannot(format!("read Deployment {service}"))?.map(Arc::new));
            }
        }
        candidates.retain(|live| live["kind"] != wanted.served.kind || name(live) != wanted.name());
        let predecessors = candidates.into_iter().filter_map(|live| {
            let op = annotation_of(&live, annotation::OP);
            let shares_data = share_a_claim(pod_spec(&live), pod_spec(&wanted.body));
            // What `render` printed has the labels and no op.
            let was_rendered = op.is_empty() && label_of(&live, label::NAME) == service;
            let is_own = op == run.op().id.as_str() || was_rendered || !self.owner.owns(&live);
            let neighbour =
                Neighbour { is_undeclared: run.is_undeclared(op), shares_storage: shares_data, ..Neighbour::default() };
            (is_own || neighbour.succession().is_some()).then_some(Predecessor {
                live,
                shares_data,
                is_another_ops: !is_own,
            })
        });
        Ok(predecessors.collect())
    }

    /// Scales it to 0, and waits until its pods are gone.
    pub async fn stop(&self, old: &Predecessor, run: &Run<'_>) -> Result<()> {
        let what = format!("stop {}", old.title());
        let read = async || self.api.get(&old.path()).await.unless(&[404]).cannot(&what);
        if let Some(live) = read().await?.filter(|live| live["spec"]["replicas"] != 0) {
            let annotations = json!({ annotation::STOPPED: live["spec"]["replicas"].to_string() });
            let fields =
                json!({ "metadata": { "uid": uid(&old.live), "annotations": annotations }, "spec": { "replicas": 0 } });
            self.api.patch(&old.path(), &fields).await.unless(&[404]).cannot(&what)?;
        }
        // Until its controller has seen that, it may still make a pod.
        let has_stopped = async || {
            Ok(read().await?.is_none_or(|live| {
                let is_seen = live["status"]["observedGeneration"] == live["metadata"]["generation"];
                is_leaving(&live) || is_seen && live["status"]["replicas"].as_u64().unwrap_or_default() == 0
            }))
        };
        poll(&old.title(), &old.live, run, has_stopped).await?;
        self.await_no_pods(&old.live, |pod| is_of(pod, &old.live), run).await
    }

    /// Gives it the replicas that it was stopped with, and waits until it is ready. One that was at 0 before stays there.
    pub async fn start_again(&self, old: &Predecessor, run: &Run<'_>) -> Result<bool> {
        let what = format!("start {}", old.title());
        let live = self.api.get(&old.path()).await.unless(&[404]).cannot(&what)?.unwrap_or_default();
        let Ok(replicas) = annotation_of(&live, annotation::STOPPED).parse::<u32>() else { return Ok(false) };
        let fields =
            json!({ "metadata": { "annotations": { annotation::STOPPED: null } }, "spec": { "replicas": replicas } });
        let live = self.api.patch(&old.path(), &fields).await.cannot(&what)?;
        if self.owner.owns(&live) {
            run.interruptible(self.await_ready(&old.served(), Arc::new(live), &old.title(), run)).await?;
        } else {
            // No watch has what is not the deployment's.
            let is_ready = async || {
                let live = self.api.get(&old.path()).await.cannot(&what)?;
                Ok(shipway_readiness::verdict(&live) == shipway_readiness::Verdict::Ready)
            };
            run.interruptible(poll(&old.title(), &live, run, is_ready)).await?;
        }
        Ok(true)
    }

    /// Waits until no pod that `workload` selects, and that `counts`, has any of its claims.
    pub async fn await_no_pods(
        &self,
        workload: &Json,
        counts: impl Fn(&Json) -> bool + Sync,
        run: &Run<'_>,
    ) -> Result<()> {
        let labels = workload["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector = labels.map(|(key, value)| format!("{key}={}", text(value, ""))).collect::<Vec<_>>().join(",");
        let has_data = |pod: &Json| counts(pod) && !has_ended(pod) && share_a_claim(&pod["spec"], pod_spec(workload));
        let are_gone = async || Ok(!self.pods_now(namespace(workload), &selector).await?.iter().any(has_data));
        poll(&format!("the old pod of {}", name(workload)), workload, run, are_gone).await
    }
}

/// Asks until `is_done`, for as long as the op may wait and the pods of `workload` may take to stop.
pub(crate) async fn poll<F: Future<Output = Result<bool>>>(
    what: &str,
    workload: &Json,
    run: &Run<'_>,
    is_done: impl Fn() -> F,
) -> Result<()> {
    let grace = Duration::from_secs(pod_spec(workload)["terminationGracePeriodSeconds"].as_u64().unwrap_or(30));
    let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
    while !is_done().await? {
        if began.elapsed() > run.timeout().saturating_add(grace) {
            return Err(Error::failed(format!("gave up waiting for {what} after {} s", began.elapsed().as_secs()))
                .hint("a pod on a node that does not answer stays until that node is back, or is deleted"));
        }
        run.release_slot();
        run.progress(format!("waiting for {what}"));
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(300));
    }
    Ok(())
}
