//! Keeps a service's workload, Service and Ingresses as its spec says. This file tells what must change, and
//! [`WorkloadRollout`] changes it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use shipway_exec::{Connection, Detail, Error, Result, Run};
use shipway_schema::Json;
use shipway_schema::spec::ServiceSpec;
use shipway_workload::service::{Exclusive, Observation, Predecessor, Rollout, ServiceDriver, title};

use super::workload_objects::WorkloadObjects;
use crate::api::fields::{annotation_of, is_terminating};
use crate::cluster::MirrorView;
use crate::make::ServiceObjects;
use crate::objects::{Diff, DiffSummary, Wanted, cannot_adopt, unwanted};
use crate::owner::annotation;
use crate::parts::Parts;
use crate::workload::pods::{keeps_crashing, listed_pods};
use crate::workload::{Handover, OldWorkload, PROVEN, ROUTE_KINDS, RolloutPlan, RolloutTools, Wait, WorkloadRollout};

pub(crate) struct Services {
    objects: WorkloadObjects,
    tools: RolloutTools,
}

impl Services {
    pub fn new(parts: &Parts, connection: &Connection) -> Self {
        let handover = Handover {
            api: parts.api.clone(),
            owner: parts.owner.clone(),
            mirrors: parts.mirrors.clone(),
            reader: parts.reader.clone(),
            differ: parts.differ.clone(),
            waiter: parts.waiter.clone(),
        };
        let tools = RolloutTools {
            api: parts.api.clone(),
            owner: parts.owner.clone(),
            mirrors: parts.mirrors.clone(),
            reader: parts.reader.clone(),
            differ: parts.differ.clone(),
            applier: parts.applier.clone(),
            deleter: parts.deleter.clone(),
            waiter: parts.waiter.clone(),
            handover: Arc::new(handover),
            restorer: parts.restorer.clone(),
        };
        Self { objects: WorkloadObjects::new(parts, connection), tools }
    }

    /// Where a value is not known yet, it only refuses names that are another's.
    async fn summarize(&self, all: &[Wanted], run: &Run<'_>) -> Result<DiffSummary> {
        let RolloutTools { owner, differ, .. } = &self.tools;
        if run.is_certain() {
            return differ.summarize(all, run).await;
        }
        let lookups: Vec<_> = all.iter().map(|wanted| differ.existing(wanted, run)).collect();
        let found = try_join_all(lookups).await?;
        let mut summary = DiffSummary::uncertain();
        for (wanted, live) in all.iter().zip(found) {
            if live.is_some_and(|live| !owner.owns(&live)) {
                summary.details.push(format!("{}: adopted, or replaced if it must be", wanted.title()));
            }
        }
        Ok(summary)
    }

    /// Whether the workload that is there gets new pods.
    async fn restarts(&self, workload: &Wanted, summary: &DiffSummary, run: &Run<'_>) -> Result<bool> {
        let RolloutTools { owner, differ, .. } = &self.tools;
        let Some(live) = differ.existing(workload, run).await? else { return Ok(false) };
        if run.is_certain()
            && let Diff::Replaced { live, reasons } = differ.diff(workload, run).await?
        {
            if !owner.owns(&live) && !is_terminating(&live) && workload.mounts_a_claim() {
                return Err(cannot_adopt(&workload.title(), &reasons));
            }
            return Ok(true);
        }
        let has_new_template =
            proven(run).is_none_or(|old| old["spec"]["template"] != workload.body["spec"]["template"]);
        Ok(has_new_template || !owner.owns(&live) || summary.changes_pod_template)
    }

    async fn is_crashing(&self, workload: &Wanted) -> Result<bool> {
        let pods = listed_pods(&self.tools.mirrors, &self.tools.owner, &workload.body).await?;
        Ok(pods.unwrap_or_default().iter().any(|pod| keeps_crashing(pod)))
    }

    async fn listed(&self, wanted: &Wanted) -> Result<Option<Arc<Json>>> {
        self.tools.mirrors.find(&wanted.served, &wanted.namespace, wanted.name(), MirrorView::Own).await
    }
}

fn proven(run: &Run<'_>) -> Option<Json> {
    PROVEN.read(run.recorded_outputs())
}

fn as_predecessor(old: &OldWorkload, new: &Wanted) -> Predecessor {
    let detail = if old.is_of_another_op {
        Detail::TakesOverFrom(annotation_of(&old.live, annotation::OP).to_owned())
    } else {
        Detail::Text(format!("{} is replaced by {}", old.title(), new.title()))
    };
    let exclusive = Exclusive { storage: old.shares_data, ..Exclusive::default() };
    Predecessor { detail, strategy: Some(exclusive.strategy()) }
}

fn deleted_meanwhile(what: &str) -> Error {
    Error::failed(format!("{what} was deleted during this run")).hint("run it again")
}

#[async_trait]
impl ServiceDriver for Services {
    async fn observe(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Observation> {
        let ServiceObjects { contents, workload, routes } = self.objects.service(spec, run).await?;
        let live_routes = self.tools.mirrors.made_by(&run.op().id, &ROUTE_KINDS).await?;
        let has_stale_routes = !unwanted(live_routes, &routes).is_empty();
        let all: Vec<_> = [workload].into_iter().chain(routes).chain(contents).collect();
        let workload = &all[0];
        let mut summary = self.summarize(&all, run).await?;
        let mut predecessors = self.tools.handover.predecessors(workload, spec.workload.name.as_str(), run).await?;
        // One that has left the stack and has been stopped already only waits to be removed.
        predecessors.retain(|old| !old.is_of_another_op || old.live["spec"]["replicas"] != 0);
        let is_crashing = self.is_crashing(workload).await?;

        // A workload that takes another's place is new, and was not removed.
        if !predecessors.is_empty() {
            summary.missing.retain(|missing| *missing != workload.title());
        }
        let mut faults = summary.drift();
        if faults.is_empty() && is_crashing {
            faults.push("a pod keeps crashing".into());
        }
        let restarts = summary.is_changed && self.restarts(workload, &summary, run).await?;
        let strategy = Exclusive { storage: spec.workload.has_volume(), ..Exclusive::default() }.strategy();
        let mut notes = Vec::new();
        if spec.ports.values().any(|port| port.publish.is_some()) {
            notes.push("on a cluster, `publish` is the local port of `shipway forward`".into());
        }
        Ok(Observation {
            matches_spec: !summary.is_changed && !has_stale_routes && !is_crashing,
            faults,
            gaps: Vec::new(),
            adoptions: summary.details.into_iter().map(Detail::Text).collect(),
            replacement: restarts.then_some(strategy),
            predecessors: predecessors.iter().map(|old| as_predecessor(old, workload)).collect(),
            consequences: Vec::new(),
            outputs: summary.marks.into_iter().chain([PROVEN.output(&workload.body)]).collect(),
            notes,
        })
    }

    async fn rollout<'a>(&'a self, spec: &'a ServiceSpec, run: &'a Run<'a>) -> Result<Box<dyn Rollout + 'a>> {
        let service = &spec.workload.name;
        let ServiceObjects { contents, workload, routes } = self.objects.service(spec, run).await?;
        let predecessors = self.tools.handover.predecessors(&workload, service.as_str(), run).await?;
        let proven = if run.was_deployed() { proven(run) } else { None };
        let proven = proven.map(|body| Wanted::at_home(&self.tools.owner, body, run));
        let plan = RolloutPlan { service, title: title(spec), workload, contents, routes, proven, predecessors };
        Ok(Box::new(WorkloadRollout::new(&self.tools, plan, run)))
    }

    /// A rollout ends only when its pods are ready. A workload that was there already is asked again.
    async fn confirm(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        if run.was_executed() {
            return Ok(());
        }
        let title = title(spec);
        let workload = self.objects.service(spec, run).await?.workload;
        let live = self.listed(&workload).await?.ok_or_else(|| deleted_meanwhile(&title))?;
        self.tools.waiter.confirm(Wait::new(&workload.served, live, &title, run), run).await
    }

    async fn recheck(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let title = title(spec);
        let ServiceObjects { workload, routes, .. } = self.objects.service(spec, run).await?;
        self.tools.mirrors.refresh_once();
        let held = if run.is_held() { proven(run) } else { None };
        let deployed = held.as_ref().unwrap_or(&workload.body);
        let (service, ()) = tokio::try_join!(
            self.listed(&routes[0]),
            self.tools.waiter.recheck(deployed, &workload.namespace, &title, run),
        )?;
        match service {
            Some(_) => Ok(()),
            None => Err(deleted_meanwhile(&format!("the Service of {title}"))),
        }
    }

    async fn remove(&self, run: &Run<'_>) -> Result<()> {
        let kinds = [["Deployment", "StatefulSet"], ROUTE_KINDS].concat();
        let objects = self.tools.mirrors.ever_made_by(&run.op().id, &kinds).await?;
        self.tools.deleter.delete_all(&objects, run).await
    }
}
