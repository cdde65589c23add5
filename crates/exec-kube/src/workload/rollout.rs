//! Brings a service's workload to its new version, and goes back to what served before if that fails.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::json;
use shipway_exec::{Private, Result, Run};
use shipway_schema::{Json, Name, Outputs};
use shipway_workload::service::{Fallback, Previous, Rollout};

use super::handover::{Handover, OldWorkload};
use super::pods::{belongs_to, keeps_crashing, listed_pods, probation_after};
use super::restore::Restorer;
use super::routes::await_routes;
use super::wait::{Wait, Waiter};
use crate::api::fields::is_terminating;
use crate::api::{Api, ReplyExt, Served};
use crate::cluster::{LiveReader, Mirrors};
use crate::make::merge;
use crate::objects::{Applier, Deleter, Diff, Differ, Wanted, unwanted};
use crate::owner::{ObjectOwner, label};

/// The last workload that became ready.
pub(crate) const PROVEN: Private<Json> = Private::new("proven");
pub(crate) const ROUTE_KINDS: [&str; 2] = ["Service", "Ingress"];

/// What a rollout works with.
pub(crate) struct RolloutTools {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub mirrors: Arc<Mirrors>,
    pub reader: Arc<LiveReader>,
    pub differ: Arc<Differ>,
    pub applier: Arc<Applier>,
    pub deleter: Arc<Deleter>,
    pub waiter: Arc<Waiter>,
    pub handover: Arc<Handover>,
    pub restorer: Arc<Restorer>,
}

/// What a rollout makes, and what it takes the place of.
pub(crate) struct RolloutPlan<'a> {
    pub service: &'a Name,
    pub title: String,
    pub workload: Wanted,
    /// The ConfigMaps and Secrets that its pods mount.
    pub contents: Vec<Wanted>,
    /// Its Service, then its Ingresses.
    pub routes: Vec<Wanted>,
    /// The last workload that became ready.
    pub proven: Option<Wanted>,
    pub predecessors: Vec<OldWorkload>,
}

impl RolloutPlan<'_> {
    /// The predecessors that may serve again. A renamed service's old workload may not, once the new one has been ready
    /// with its data.
    fn fallbacks(&self) -> Vec<&OldWorkload> {
        let has_handed_over = |old: &OldWorkload| {
            old.is_of_another_op && self.proven.as_ref().is_some_and(|proven| old.shares_a_claim_with(proven))
        };
        self.predecessors.iter().filter(|old| !has_handed_over(old)).collect()
    }

    /// The workload under another name, with a selector of its own.
    fn stand_in(&self) -> Json {
        let labels = json!({ label::STAND_IN: "true" });
        let changes = json!({
            "metadata": { "name": self.service.join("shipway-stand-in") },
            "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels } } },
        });
        let mut body = self.workload.body.clone();
        merge(&mut body, &changes);
        body
    }
}

pub(crate) struct WorkloadRollout<'a> {
    tools: &'a RolloutTools,
    plan: RolloutPlan<'a>,
    run: &'a Run<'a>,
    // Each step leaves the rest for the later ones.
    marks: Outputs,
    /// How many of the routes were applied before the workload.
    early_routes: usize,
    diff: Option<Diff>,
    stand_in: Option<Arc<Json>>,
}

#[async_trait]
impl Rollout for WorkloadRollout<'_> {
    async fn prepare(&mut self) -> Result<()> {
        let RolloutTools { differ, applier, .. } = self.tools;
        let RolloutPlan { workload, contents, routes, .. } = &self.plan;
        // A Service that exists keeps its ports and its pods until the new ones are ready.
        let has_service = differ.existing(&routes[0], self.run).await?.is_some();
        self.early_routes = if has_service { 0 } else { 1 };
        let (early, late) = routes.split_at(self.early_routes);
        let (content_marks, route_marks) =
            tokio::try_join!(applier.ensure_all(contents, self.run), applier.ensure_all(early, self.run))?;
        self.marks.extend(content_marks);
        self.marks.extend(route_marks);

        let diff = differ.diff(workload, self.run).await?;
        if let Diff::Replaced { live, .. } = &diff
            && !is_terminating(live)
            && !workload.mounts_a_claim()
        {
            self.stand_in = Some(self.start_stand_in(late).await?);
        }
        self.diff = Some(diff);
        Ok(())
    }

    async fn stop_predecessors(&mut self) -> Result<()> {
        let to_stop = self.plan.predecessors.iter().filter(|old| old.shares_data);
        let stops: Vec<_> = to_stop.map(|old| self.tools.handover.stop(old, self.run)).collect();
        try_join_all(stops).await?;
        Ok(())
    }

    async fn start(&mut self) -> Result<()> {
        let diff = self.diff.take().unwrap_or(Diff::Missing);
        let live = self.apply(&self.plan.workload, diff).await?;
        self.marks.extend([self.plan.workload.mark(&live)]);
        Ok(())
    }

    async fn route(&mut self) -> Result<()> {
        let marks = self.tools.applier.ensure_all(&self.plan.routes[self.early_routes..], self.run).await?;
        self.marks.extend(marks);
        // Not in `ready`: a run that is stopped here must leave the op unfinished, or the next would not wait.
        await_routes(self.run).await
    }

    async fn retire(&mut self) -> Result<Outputs> {
        let RolloutTools { mirrors, deleter, .. } = self.tools;
        for old in &self.plan.predecessors {
            if !old.is_of_another_op {
                deleter.delete(&old.served(), &old.live, None, self.run).await?;
            }
        }
        if let Some(stand_in) = &self.stand_in {
            deleter.delete(&self.plan.workload.served, stand_in, None, self.run).await?;
        }
        let routes = mirrors.made_by(&self.run.op().id, &ROUTE_KINDS).await?;
        deleter.delete_all(&unwanted(routes, &self.plan.routes), self.run).await?;

        let mut outputs = std::mem::take(&mut self.marks);
        outputs.extend([PROVEN.output(&self.plan.workload.body)]);
        Ok(outputs)
    }

    /// The workload's controller finishes what was begun.
    fn fallback(&self) -> Fallback {
        Fallback::GoesOnAlone
    }

    async fn go_back(&mut self) -> Result<Previous> {
        let failed = &self.plan.workload;
        let proven = self.plan.proven.as_ref().filter(|proven| proven.body != failed.body);
        if proven.is_none() && self.plan.fallbacks().is_empty() {
            return self.tools.restorer.give_back(&failed.served, &failed.path(), self.run).await;
        }
        self.run.progress("going back to the previous version");
        let is_same_workload = proven.is_some_and(|proven| proven.path() == failed.path());
        // The failed pod must be gone before another has its data. Within one workload, its controller sees to that.
        if !is_same_workload {
            self.remove_failed().await?;
        }
        let was_started = self.start_previous(proven).await?;
        let was_stopped = is_same_workload && failed.mounts_a_claim();
        if !was_started && !was_stopped {
            return Ok(Previous::StillServing);
        }
        // It is back, even if this wait is interrupted.
        drop(await_routes(self.run).await);
        Ok(Previous::StartedAgain)
    }
}

impl<'a> WorkloadRollout<'a> {
    pub fn new(tools: &'a RolloutTools, plan: RolloutPlan<'a>, run: &'a Run<'a>) -> Self {
        Self { tools, plan, run, marks: Outputs::new(), early_routes: 0, diff: None, stand_in: None }
    }

    /// A Deployment that cannot change in place has to go before its successor can have its name. So the new version
    /// first proves itself under another, and serves from there in the meantime.
    async fn start_stand_in(&self, routes: &[Wanted]) -> Result<Arc<Json>> {
        let RolloutTools { owner, applier, waiter, deleter, .. } = self.tools;
        let run = self.run;
        let stand_in = Wanted::at_home(owner, self.plan.stand_in(), run);
        let live = applier.ensure(&stand_in, run).await?;
        let ready = waiter.await_ready(&stand_in.served, Arc::clone(&live), &self.plan.title, run);
        if let Err(error) = run.interruptible(ready).await {
            deleter.begin(&stand_in.served, &live, None).await?;
            return Err(Previous::StillServing.explain(error));
        }
        applier.ensure_all(routes, run).await?;
        await_routes(run).await?;
        Ok(live)
    }

    /// Does what the diff of a workload calls for, and waits until that is ready.
    async fn apply(&self, workload: &Wanted, diff: Diff) -> Result<Arc<Json>> {
        let RolloutTools { applier, waiter, handover, .. } = self.tools;
        let run = self.run;
        let mut min_uptime = Duration::ZERO;
        match &diff {
            Diff::Unchanged(live) => min_uptime = self.replace_crashing_pods(live).await?,
            // Someone may have deleted the workload a moment ago, and its pod is still stopping.
            Diff::Missing if workload.mounts_a_claim() => handover.await_no_pods(&workload.body, |_| true, run).await?,
            Diff::Changed { live, .. } | Diff::Rejected { live, .. } => self.switch_strategy(workload, live).await?,
            Diff::Missing | Diff::Replaced { .. } => {}
        }
        let live = applier.carry_out(workload, diff, &self.plan.title, run).await?;
        let wait = Wait { min_uptime, ..Wait::new(&workload.served, Arc::clone(&live), &self.plan.title, run) };
        run.interruptible(async { Ok(waiter.wait(wait, run).await?) }).await?;
        Ok(live)
    }

    /// Settings of the old strategy that the server has filled in would make the new one invalid.
    async fn switch_strategy(&self, workload: &Wanted, live: &Json) -> Result<()> {
        let wanted = &workload.body["spec"]["strategy"]["type"];
        if live["spec"]["strategy"]["type"] != *wanted {
            let fields = json!({ "spec": { "strategy": { "type": wanted, "rollingUpdate": null } } });
            self.tools.api.patch(&workload.path(), &fields).await.cannot(format!("update {}", self.plan.title))?;
        }
        Ok(())
    }

    /// The kubelet waits up to five minutes before it tries such a pod again. Gives how long the new ones must stay up.
    async fn replace_crashing_pods(&self, live: &Json) -> Result<Duration> {
        let RolloutTools { owner, mirrors, deleter, .. } = self.tools;
        let served = Served::known("Pod");
        let mut pods = listed_pods(mirrors, owner, live).await?.unwrap_or_default();
        pods.retain(|pod| keeps_crashing(pod));
        if !pods.is_empty() {
            let deletions: Vec<_> = pods.iter().map(|pod| deleter.delete(&served, pod, None, self.run)).collect();
            try_join_all(deletions).await?;
            mirrors.forget(|kind| *kind == served);
        }
        Ok(pods.iter().map(|pod| probation_after(pod)).max().unwrap_or_default())
    }

    async fn remove_failed(&self) -> Result<()> {
        let RolloutTools { reader, deleter, handover, .. } = self.tools;
        let failed = &self.plan.workload;
        if let Some(live) =
            reader.if_made_by(&self.run.op().id, &failed.served, &failed.namespace, failed.name()).await?
        {
            deleter.delete(&failed.served, &live, None, self.run).await?;
        }
        handover.await_no_pods(&failed.body, |pod| belongs_to(pod, &failed.body), self.run).await
    }

    /// Gives whether anything had to be started.
    async fn start_previous(&self, proven: Option<&Wanted>) -> Result<bool> {
        let mut was_started = false;
        // As a predecessor it is still there, and needs only its replicas back.
        if let Some(proven) = proven
            && !self.plan.predecessors.iter().any(|old| proven.has_kind_and_name_of(&old.live))
        {
            let diff = self.tools.differ.dry_run(proven, self.run).await?;
            was_started = matches!(diff, Diff::Missing | Diff::Replaced { .. });
            self.apply(proven, diff).await?;
        }
        for old in self.plan.fallbacks() {
            if old.shares_data {
                was_started |= self.tools.handover.start_again(old, self.run).await?;
            }
        }
        Ok(was_started)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_services_old_workload_may_come_back_only_until_the_new_one_has_had_its_data() {
        let volumes = json!([{ "persistentVolumeClaim": { "claimName": "data" } }]);
        let workload = || Wanted::example("StatefulSet", json!({ "template": { "spec": { "volumes": volumes } } }));
        let service = "web".parse().unwrap();
        let fallbacks = |proven| {
            let old = OldWorkload { live: workload().body.into(), shares_data: true, is_of_another_op: true };
            let plan = RolloutPlan {
                service: &service,
                title: String::new(),
                workload: workload(),
                contents: Vec::new(),
                routes: Vec::new(),
                proven,
                predecessors: vec![old],
            };
            plan.fallbacks().len()
        };
        assert_eq!(fallbacks(None), 1);
        assert_eq!(fallbacks(Some(workload())), 0);
    }
}
