//! Brings a service's workload to its new version, and goes back to what served before if that fails.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::json;
use shipway_exec::{Private, Result, Run};
use shipway_schema::{Json, Name, Outputs};
use shipway_workload::service::{Fallback, Previous, Rollout};

use crate::api::{ReplyExt, is_leaving, name};
use crate::cluster::{Cluster, label};
use crate::handover::Predecessor;
use crate::kinds::Served;
use crate::patch::merge;
use crate::pods::{claims_of, is_of, keeps_crashing, probation_after};
use crate::verdict::{Verdict, Wanted};
use crate::wait::{Wait, await_routes};

/// The last workload that became ready.
pub(crate) const PROVEN: Private<Json> = Private::new("proven");
pub(crate) const ROUTES: [&str; 2] = ["Service", "Ingress"];

pub(crate) struct WorkloadRollout<'a> {
    pub cluster: &'a Cluster,
    pub service: &'a Name,
    pub title: String,
    pub wanted: Wanted,
    /// The ConfigMaps and Secrets that its pods mount.
    pub contents: Vec<Wanted>,
    /// Its Service, then its Ingresses.
    pub routes: Vec<Wanted>,
    /// The last workload that became ready.
    pub proven: Option<Wanted>,
    pub predecessors: Vec<Predecessor>,
    pub run: &'a Run<'a>,
    pub progress: Progress,
}

/// What each step of a rollout leaves for the later ones.
#[derive(Default)]
pub(crate) struct Progress {
    marks: Outputs,
    /// How many of the routes were applied before the workload.
    early_routes: usize,
    verdict: Option<Verdict>,
    stand_in: Option<Arc<Json>>,
}

/// Whether it mounts a claim: one of the stack's volumes, or another by its `kube.pod`.
pub(crate) fn has_claim(workload: &Wanted) -> bool {
    claims_of(&workload.body["spec"]["template"]["spec"]).next().is_some()
}

#[async_trait]
impl Rollout for WorkloadRollout<'_> {
    async fn prepare(&mut self) -> Result<()> {
        let (cluster, run) = (self.cluster, self.run);
        // A Service that exists keeps its ports and its pods until the new ones are ready.
        let service = &self.routes[0];
        let is_new = cluster.claim(&service.served, &service.namespace, service.name(), run).await?.is_none();
        let (early, late) = self.routes.split_at(usize::from(is_new));
        let (mut marks, more) =
            tokio::try_join!(cluster.ensure_all(&self.contents, run), cluster.ensure_all(early, run))?;
        marks.extend(more);

        let verdict = cluster.verdict(&self.wanted, run).await?;
        let stand_in = match &verdict {
            Verdict::Immutable(old, _) if !is_leaving(old) && !has_claim(&self.wanted) => {
                Some(self.start_stand_in(late).await?)
            }
            _ => None,
        };
        self.progress = Progress { marks, early_routes: early.len(), verdict: Some(verdict), stand_in };
        Ok(())
    }

    async fn stop_predecessors(&mut self) -> Result<()> {
        let to_stop = self.predecessors.iter().filter(|old| old.shares_data);
        try_join_all(to_stop.map(|old| self.cluster.stop(old, self.run)).collect::<Vec<_>>()).await.map(drop)
    }

    async fn start(&mut self) -> Result<()> {
        let verdict = self.progress.verdict.take().unwrap_or(Verdict::Missing);
        let live = self.apply(&self.wanted, verdict).await?;
        self.progress.marks.extend([self.wanted.mark(&live)]);
        Ok(())
    }

    async fn route(&mut self) -> Result<()> {
        let marks = self.cluster.ensure_all(&self.routes[self.progress.early_routes..], self.run).await?;
        self.progress.marks.extend(marks);
        // Not in `ready`: a run that is stopped here must leave the op unfinished, or the next would not wait.
        await_routes(self.run).await
    }

    async fn retire(&mut self) -> Result<Outputs> {
        let (cluster, run) = (self.cluster, self.run);
        let own = self.predecessors.iter().filter(|old| !old.is_another_ops).map(|old| (old.served(), &old.live));
        let stand_in = self.progress.stand_in.iter().map(|live| (self.wanted.served.clone(), live));
        for (served, old) in own.chain(stand_in).collect::<Vec<_>>() {
            cluster.delete(&served, old, None, run).await?;
        }
        cluster.delete_all(&cluster.others_of_op(&ROUTES, &self.routes, run).await?, run).await?;
        let marks = std::mem::take(&mut self.progress.marks);
        Ok(marks.into_iter().chain([PROVEN.output(&self.wanted.body)]).collect())
    }

    /// The workload's controller finishes what was begun.
    fn fallback(&self) -> Fallback {
        Fallback::GoesOnAlone
    }

    async fn go_back(&mut self) -> Result<Previous> {
        let (cluster, wanted, run) = (self.cluster, &self.wanted, self.run);
        let proven = self.proven.as_ref().filter(|proven| proven.body != wanted.body);
        if proven.is_none() && self.fallbacks().next().is_none() {
            return cluster.give_back(&wanted.served, &wanted.path(), run).await;
        }
        run.progress("going back to the previous version");
        let was_stopped = has_claim(wanted) && proven.is_some_and(|proven| proven.path() == wanted.path());
        if !self.restore(proven).await? && !was_stopped {
            return Ok(Previous::StillServing);
        }
        // It is back, even if this wait is interrupted.
        drop(await_routes(run).await);
        Ok(Previous::StartedAgain)
    }
}

impl WorkloadRollout<'_> {
    /// A Deployment that cannot change in place has to go before its successor can have its name. So the new version
    /// first proves itself under another, and serves from there in the meantime.
    async fn start_stand_in(&self, routes: &[Wanted]) -> Result<Arc<Json>> {
        let (cluster, run, mut body) = (self.cluster, self.run, self.wanted.body.clone());
        let mark = json!({ label::STAND_IN: "true" });
        let spec = json!({ "selector": { "matchLabels": mark }, "template": { "metadata": { "labels": mark } } });
        merge(&mut body, &json!({ "metadata": { "name": self.service.join("shipway-stand-in") }, "spec": spec }));
        let stand_in = Wanted::at_home(&cluster.owner, body, run);
        let live = cluster.ensure(&stand_in, run).await?;
        if let Err(error) =
            run.interruptible(cluster.await_ready(&stand_in.served, Arc::clone(&live), &self.title, run)).await
        {
            cluster.begin_delete(&stand_in.served, &live, None).await?;
            return Err(Previous::StillServing.explain(error));
        }
        cluster.ensure_all(routes, run).await?;
        await_routes(run).await?;
        Ok(live)
    }

    /// Carries out the verdict on a workload, and waits until that is ready.
    async fn apply(&self, workload: &Wanted, mut verdict: Verdict) -> Result<Arc<Json>> {
        let (cluster, title, run) = (self.cluster, &self.title, self.run);
        let mut stays_up = Duration::ZERO;
        match &verdict {
            Verdict::Unchanged(live) => stays_up = self.replace_crashing_pods(live).await?,
            // Someone may have deleted the workload a moment ago, and its pod is still stopping.
            Verdict::Missing if has_claim(workload) => cluster.await_no_pods(&workload.body, |_| true, run).await?,
            Verdict::Changed(live, _) | Verdict::Rejected(live, _)
                if live["spec"]["strategy"]["type"] != workload.body["spec"]["strategy"]["type"] =>
            {
                // Settings of the old strategy that the server has filled in would make the new one invalid.
                let strategy = json!({ "type": workload.body["spec"]["strategy"]["type"], "rollingUpdate": null });
                let fields = json!({ "spec": { "strategy": strategy } });
                cluster.api.patch(&workload.path(), &fields).await.cannot(format!("update {title}"))?;
                verdict = Verdict::Changed(Arc::clone(live), Vec::new());
            }
            _ => {}
        }
        let live = cluster.carry_out(workload, verdict, title, run).await?;
        let wait = Wait { stays_up, ..Wait::new(&workload.served, Arc::clone(&live), title, run) };
        run.interruptible(async { Ok(cluster.wait(wait, run).await?) }).await?;
        Ok(live)
    }

    /// The kubelet waits up to five minutes before it tries such a pod again. Gives how long the new ones must stay up.
    async fn replace_crashing_pods(&self, live: &Json) -> Result<Duration> {
        let (cluster, served) = (self.cluster, Served::known("Pod"));
        let mut pods = cluster.pods_of(live).await?.unwrap_or_default();
        pods.retain(|pod| keeps_crashing(pod));
        if !pods.is_empty() {
            try_join_all(pods.iter().map(|pod| cluster.delete(&served, pod, None, self.run)).collect::<Vec<_>>())
                .await?;
            cluster.mirrors.forget(|(kind, ..)| *kind == served);
        }
        Ok(pods.iter().map(|pod| probation_after(pod)).max().unwrap_or_default())
    }

    /// The predecessors that may serve again. A renamed service's old self may not, once the new one has had its data.
    fn fallbacks(&self) -> impl Iterator<Item = &Predecessor> {
        let has_handed_over = |old: &Predecessor| {
            old.is_another_ops && self.proven.as_ref().is_some_and(|proven| old.shares_a_claim_with(proven))
        };
        self.predecessors.iter().filter(move |old| !has_handed_over(old))
    }

    /// Gives whether anything had to be started.
    async fn restore(&self, proven: Option<&Wanted>) -> Result<bool> {
        let (cluster, wanted, run) = (self.cluster, &self.wanted, self.run);
        // The failed pod must be gone before another has its data. Within one workload, its controller sees to that.
        if proven.is_none_or(|proven| proven.path() != wanted.path()) {
            if let Some(failed) = cluster.still_of_op(&wanted.served, &wanted.namespace, wanted.name(), run).await? {
                cluster.delete(&wanted.served, &failed, None, run).await?;
            }
            cluster.await_no_pods(&wanted.body, |pod| is_of(pod, &wanted.body), run).await?;
        }
        let is_among_predecessors = |proven: &Wanted| {
            self.predecessors.iter().any(|old| old.served() == proven.served && name(&old.live) == proven.name())
        };
        let mut was_started = false;
        if let Some(proven) = proven.filter(|proven| !is_among_predecessors(proven)) {
            let verdict = cluster.try_dry(proven, run).await?;
            was_started = matches!(verdict, Verdict::Missing | Verdict::Immutable(..));
            self.apply(proven, verdict).await?;
        }
        for old in self.fallbacks().filter(|old| old.shares_data).collect::<Vec<_>>() {
            was_started |= cluster.start_again(old, run).await?;
        }
        Ok(was_started)
    }
}
