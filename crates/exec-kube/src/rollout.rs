//! Brings a service's workload to its new version, and goes back to what served before if that fails.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::json;
use shipway_exec::{Error, ErrorKind, Result, Run};
use shipway_schema::{Json, Name, Outputs};

use crate::api::{ReplyExt, is_leaving, name};
use crate::cluster::{Cluster, label};
use crate::handover::Predecessor;
use crate::kinds::Served;
use crate::patch::merge;
use crate::pods::{claims_of, is_of, keeps_crashing, probation_after};
use crate::verdict::{Verdict, Wanted};
use crate::wait::{Wait, await_routes};

pub(crate) struct Rollout<'a> {
    pub cluster: &'a Cluster,
    pub service: &'a Name,
    pub title: &'a str,
    pub wanted: &'a Wanted,
    /// The last workload that became ready.
    pub proven: Option<Wanted>,
    pub predecessors: Vec<Predecessor>,
    pub run: &'a Run<'a>,
}

/// Whether it mounts a claim: one of the stack's volumes, or another by its `kube.pod`.
pub(crate) fn has_claim(workload: &Wanted) -> bool {
    claims_of(&workload.body["spec"]["template"]["spec"]).next().is_some()
}

impl Rollout<'_> {
    /// `routes` lead to the new pods once those are ready. Gives the marks of all.
    pub async fn carry_out(&self, routes: &[Wanted]) -> Result<Outputs> {
        let (cluster, wanted, run) = (self.cluster, self.wanted, self.run);
        let verdict = cluster.verdict(wanted, run).await?;
        let stand_in = match &verdict {
            Verdict::Immutable(old, _) if !is_leaving(old) && !has_claim(wanted) => {
                Some(self.start_stand_in(routes).await?)
            }
            _ => None,
        };
        let replacing = async {
            let to_stop = self.predecessors.iter().filter(|old| old.shares_data);
            try_join_all(to_stop.map(|old| cluster.stop(old, run)).collect::<Vec<_>>()).await?;
            self.apply(wanted, verdict).await
        };
        let live = match replacing.await {
            Ok(live) => live,
            Err(error) => return Err(self.back_out(error).await),
        };
        let mut marks = cluster.ensure_all(routes, run).await?;
        marks.extend([wanted.mark(&live)]);
        // Not in `ready`: a run that is stopped here must leave the op unfinished, or the next would not wait.
        await_routes(run).await?;

        let own = self.predecessors.iter().filter(|old| !old.is_another_ops).map(|old| (old.served(), &old.live));
        for (served, old) in own.chain(stand_in.iter().map(|live| (wanted.served.clone(), live))).collect::<Vec<_>>() {
            cluster.delete(&served, old, None, run).await?;
        }
        Ok(marks)
    }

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
            run.interruptible(cluster.await_ready(&stand_in.served, Arc::clone(&live), self.title, run)).await
        {
            cluster.begin_delete(&stand_in.served, &live, None).await?;
            return Err(error.note("The previous version is still serving."));
        }
        cluster.ensure_all(routes, run).await?;
        await_routes(run).await?;
        Ok(live)
    }

    /// Carries out the verdict on a workload, and waits until that is ready.
    async fn apply(&self, workload: &Wanted, mut verdict: Verdict) -> Result<Arc<Json>> {
        let (cluster, title, run) = (self.cluster, self.title, self.run);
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

    /// Otherwise a version that failed would keep restarting, and might go live later with nobody watching.
    async fn back_out(&self, error: Error) -> Error {
        let (cluster, wanted, run) = (self.cluster, self.wanted, self.run);
        let proven = self.proven.as_ref().filter(|proven| proven.body != wanted.body);
        if error.kind == ErrorKind::Interrupted || proven.is_none() && self.fallbacks().next().is_none() {
            return cluster.give_back(error, &wanted.served, &wanted.path(), run).await;
        }
        run.progress("going back to the previous version");
        let was_stopped = has_claim(wanted) && proven.is_some_and(|proven| proven.path() == wanted.path());
        error.note(match self.restore(proven).await {
            Ok(was_started) if was_started || was_stopped => {
                // It is back, even if this wait is interrupted.
                drop(await_routes(run).await);
                "The previous version was started again, and is serving.".into()
            }
            Ok(_) => "The previous version is still serving.".into(),
            Err(second) => format!("The previous version could not be brought back: {second}."),
        })
    }

    /// Gives whether anything had to be started.
    async fn restore(&self, proven: Option<&Wanted>) -> Result<bool> {
        let (cluster, wanted, run) = (self.cluster, self.wanted, self.run);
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
