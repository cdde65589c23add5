//! Passes a service's claims from one workload to another: when it is renamed, adopted, or becomes a StatefulSet.
//!
//! The old one is scaled to 0, and not deleted, so that it can come back.

use std::sync::Arc;

use serde_json::json;
use shipway_exec::{Result, Run};
use shipway_readiness::verdict;
use shipway_schema::Json;
use shipway_workload::service::Neighbour;

use super::pods::belongs_to;
use super::poll::poll;
use super::wait::Waiter;
use crate::api::fields::{
    annotation_of, claims_of, has_ended, is_observed, is_terminating, kind, label_of, name, namespace, pod_spec, title,
    uid,
};
use crate::api::{Api, ReplyExt, Served};
use crate::cluster::{LiveReader, Mirrors};
use crate::objects::{Differ, Wanted};
use crate::owner::{ObjectOwner, annotation, label};

/// A workload that a service's takes the place of.
pub(crate) struct OldWorkload {
    pub live: Arc<Json>,
    /// It has one of the service's claims, so it stops first.
    pub shares_data: bool,
    /// It belongs to an entry that has left the stack, and is removed with that.
    pub is_of_another_op: bool,
}

impl OldWorkload {
    pub fn served(&self) -> Served {
        Served::known(kind(&self.live))
    }

    pub fn title(&self) -> String {
        title(&self.live)
    }

    pub fn shares_a_claim_with(&self, workload: &Wanted) -> bool {
        share_a_claim(pod_spec(&self.live), pod_spec(&workload.body))
    }

    fn path(&self) -> String {
        self.served().path_of(&self.live)
    }
}

fn share_a_claim(pod_spec: &Json, other: &Json) -> bool {
    claims_of(pod_spec).any(|claim| claims_of(other).any(|same| same == claim))
}

pub(crate) struct Handover {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub mirrors: Arc<Mirrors>,
    pub reader: Arc<LiveReader>,
    pub differ: Arc<Differ>,
    pub waiter: Arc<Waiter>,
}

impl Handover {
    pub async fn predecessors(&self, wanted: &Wanted, service: &str, run: &Run<'_>) -> Result<Vec<OldWorkload>> {
        let (mut candidates, sets) = tokio::try_join!(self.mirrors.own("Deployment"), self.mirrors.own("StatefulSet"))?;
        candidates.extend(sets);
        if wanted.served.kind != "Deployment" && !run.was_deployed() {
            candidates.extend(self.foreign_deployment(&wanted.namespace, service, run).await?);
        }
        candidates.retain(|live| !wanted.has_kind_and_name_of(live));

        let mut predecessors = Vec::new();
        for live in candidates {
            let op = annotation_of(&live, annotation::OP);
            let shares_data = share_a_claim(pod_spec(&live), pod_spec(&wanted.body));
            // What `render` printed has the labels and no op.
            let was_rendered = op.is_empty() && label_of(&live, label::NAME) == service;
            let is_of_this_op = op == run.op().id.as_str() || was_rendered || !self.owner.owns(&live);
            let neighbour =
                Neighbour { is_undeclared: run.is_undeclared(op), shares_storage: shares_data, ..Neighbour::default() };
            if is_of_this_op || neighbour.succession().is_some() {
                predecessors.push(OldWorkload { live, shares_data, is_of_another_op: !is_of_this_op });
            }
        }
        Ok(predecessors)
    }

    /// Another tool's Deployment of the service's name, which `--adopt` replaces.
    async fn foreign_deployment(&self, namespace: &str, name: &str, run: &Run<'_>) -> Result<Option<Arc<Json>>> {
        let served = Served::known("Deployment");
        let listed = self.differ.existing_named(&served, namespace, name, run).await?;
        if listed.is_none_or(|live| self.owner.owns(&live)) {
            return Ok(None);
        }
        // Only its metadata was listed.
        let whole = self.api.get(&served.path(namespace, name)).await;
        Ok(whole.unless(&[404]).cannot(format!("read Deployment {name}"))?.map(Arc::new))
    }

    /// Scales it to 0, and waits until its pods are gone.
    pub(super) async fn stop(&self, old: &OldWorkload, run: &Run<'_>) -> Result<()> {
        let what = format!("stop {}", old.title());
        let read = async || self.api.get(&old.path()).await.unless(&[404]).cannot(&what);
        if let Some(live) = read().await?
            && live["spec"]["replicas"] != 0
        {
            let fields = json!({
                "metadata": {
                    "uid": uid(&old.live),
                    "annotations": { annotation::STOPPED: live["spec"]["replicas"].to_string() },
                },
                "spec": { "replicas": 0 },
            });
            self.api.patch(&old.path(), &fields).await.unless(&[404]).cannot(&what)?;
        }
        poll(&old.title(), &old.live, run, async || Ok(read().await?.is_none_or(|live| has_stopped(&live)))).await?;
        self.await_no_pods(&old.live, |pod| belongs_to(pod, &old.live), run).await
    }

    /// Gives it the replicas that it was stopped with, and waits until it is ready.
    ///
    /// Gives whether it was started: one that was at 0 before stays there.
    pub(super) async fn start_again(&self, old: &OldWorkload, run: &Run<'_>) -> Result<bool> {
        let what = format!("start {}", old.title());
        let live = self.api.get(&old.path()).await.unless(&[404]).cannot(&what)?.unwrap_or_default();
        let Ok(replicas) = annotation_of(&live, annotation::STOPPED).parse::<u32>() else { return Ok(false) };
        let fields = json!({
            "metadata": { "annotations": { annotation::STOPPED: null } },
            "spec": { "replicas": replicas },
        });
        let live = self.api.patch(&old.path(), &fields).await.cannot(&what)?;
        if self.owner.owns(&live) {
            run.interruptible(self.waiter.await_ready(&old.served(), Arc::new(live), &old.title(), run)).await?;
        } else {
            // No watch has what is not the deployment's.
            let is_ready = async || Ok(verdict(&self.api.get(&old.path()).await.cannot(&what)?).is_ready());
            run.interruptible(poll(&old.title(), &live, run, is_ready)).await?;
        }
        Ok(true)
    }

    /// Waits until no pod that `workload` selects, and that `counts`, has any of its claims.
    pub(super) async fn await_no_pods(
        &self,
        workload: &Json,
        counts: impl Fn(&Json) -> bool + Sync,
        run: &Run<'_>,
    ) -> Result<()> {
        let selector = label_selector(workload);
        let has_data = |pod: &Json| counts(pod) && !has_ended(pod) && share_a_claim(&pod["spec"], pod_spec(workload));
        let are_gone = async || Ok(!self.reader.pods(namespace(workload), &selector).await?.iter().any(has_data));
        poll(&format!("the old pod of {}", name(workload)), workload, run, are_gone).await
    }
}

/// Until its controller has seen that it is scaled to 0, a workload may still make a pod.
fn has_stopped(workload: &Json) -> bool {
    let has_no_pods = workload["status"]["replicas"].as_u64().unwrap_or_default() == 0;
    is_terminating(workload) || (is_observed(workload) && has_no_pods)
}

fn label_selector(workload: &Json) -> String {
    let labels = workload["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let terms: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    terms.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_has_stopped_only_once_its_controller_has_seen_that_it_should() {
        let stopped = |status| has_stopped(&json!({ "metadata": { "generation": 2 }, "status": status }));
        assert!(stopped(json!({ "observedGeneration": 2 })));
        assert!(!stopped(json!({ "observedGeneration": 1 })));
        assert!(!stopped(json!({ "observedGeneration": 2, "replicas": 1 })));
    }
}
