//! Keeps a service's workload, Service and Ingresses as its spec says. This file tells what must change; `rollout` changes it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use shipway_exec::{Detail, Error, Result, Run};
use shipway_schema::Json;
use shipway_schema::spec::ServiceSpec;
use shipway_workload::service::{self, Exclusive, Observation, Rollout, ServiceDriver, title};

use crate::adoption::cannot_adopt;
use crate::api::is_leaving;
use crate::apply::Survey;
use crate::backend::Kube;
use crate::cluster::{annotation, annotation_of};
use crate::handover::Predecessor;
use crate::mirror::View;
use crate::pods::keeps_crashing;
use crate::rollout::{PROVEN, ROUTES, WorkloadRollout, has_claim};
use crate::verdict::{Verdict, Wanted};
use crate::wait::Wait;
use crate::workloads::{Made, Maker};

pub(crate) struct Services(pub Arc<Kube>);

/// A workload's objects, marked as the op's.
pub(crate) struct Objects {
    pub contents: Vec<Wanted>,
    pub workload: Wanted,
    pub routes: Vec<Wanted>,
}

impl Kube {
    pub async fn make(&self, run: &Run<'_>, make: impl FnOnce(&Maker<'_>) -> Result<Made>) -> Result<Objects> {
        let (owner, can_drain) = (&self.main.owner, self.main.is_at_least(30).await?);
        let made = make(&Maker {
            owner,
            materials: run,
            pull_secret: self.connection.place.pull_secret.as_deref(),
            can_drain,
        })?;
        let wanted = |body| Wanted::at_home(owner, body, run);
        Ok(Objects {
            contents: made.contents.into_iter().map(wanted).collect(),
            workload: wanted(made.workload),
            routes: made.routes.into_iter().map(wanted).collect(),
        })
    }
}

fn proven(run: &Run<'_>) -> Option<Json> {
    PROVEN.read(run.recorded_outputs())
}

impl Services {
    async fn objects(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Objects> {
        self.0.make(run, |maker| maker.service(spec)).await
    }

    /// Where a value is not known yet, only refuses names that are another's.
    async fn survey(&self, all: &[Wanted], run: &Run<'_>) -> Result<Survey> {
        let cluster = &self.0.main;
        if run.is_certain() {
            return cluster.survey(all, run).await;
        }
        let claims = all.iter().map(|wanted| cluster.claim(&wanted.served, &wanted.namespace, wanted.name(), run));
        let found = try_join_all(claims.collect::<Vec<_>>()).await?;
        let foreign =
            all.iter().zip(found).filter(|(_, live)| live.as_ref().is_some_and(|live| !cluster.owner.owns(live)));
        let details =
            foreign.map(|(wanted, _)| format!("{}: adopted, or replaced if it must be", wanted.title())).collect();
        Ok(Survey { is_changed: true, details, ..Survey::default() })
    }

    /// Whether the workload that is there gets new pods.
    async fn restarts(&self, workload: &Wanted, survey: &Survey, run: &Run<'_>) -> Result<bool> {
        let cluster = &self.0.main;
        let Some(live) = cluster.claim(&workload.served, &workload.namespace, workload.name(), run).await? else {
            return Ok(false);
        };
        if run.is_certain()
            && let Verdict::Immutable(live, why) = cluster.verdict(workload, run).await?
        {
            if !cluster.owner.owns(&live) && !is_leaving(&live) && has_claim(workload) {
                return Err(cannot_adopt(&workload.title(), &why));
            }
            return Ok(true);
        }
        let is_changed = proven(run).is_none_or(|old| old["spec"]["template"] != workload.body["spec"]["template"]);
        Ok(is_changed
            || !cluster.owner.owns(&live)
            || survey.details.iter().any(|detail| detail.contains("spec.template")))
    }

    async fn is_crashing(&self, workload: &Wanted) -> Result<bool> {
        Ok(self.0.main.pods_of(&workload.body).await?.iter().flatten().any(|pod| keeps_crashing(pod)))
    }
}

fn as_predecessor(old: &Predecessor, new: &Wanted) -> service::Predecessor {
    let detail = if old.is_another_ops {
        Detail::TakesOverFrom(annotation_of(&old.live, annotation::OP).to_owned())
    } else {
        Detail::Text(format!("{} is replaced by {}", old.title(), new.title()))
    };
    service::Predecessor {
        detail,
        strategy: Some(Exclusive { storage: old.shares_data, ..Exclusive::default() }.strategy()),
    }
}

#[async_trait]
impl ServiceDriver for Services {
    async fn observe(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Observation> {
        let (cluster, Objects { contents, workload, routes }) = (&self.0.main, self.objects(spec, run).await?);
        let has_stale_routes = !cluster.others_of_op(&ROUTES, &routes, run).await?.is_empty();
        let all: Vec<_> = [workload].into_iter().chain(routes).chain(contents).collect();
        let (workload, mut survey) = (&all[0], self.survey(&all, run).await?);
        let mut predecessors = cluster.predecessors(workload, spec.workload.name.as_str(), run).await?;
        // One that has left the stack and has been stopped already only waits to be removed.
        predecessors.retain(|old| !old.is_another_ops || old.live["spec"]["replicas"] != 0);
        let is_crashing = self.is_crashing(workload).await?;

        survey.missing.retain(|title| predecessors.is_empty() || *title != workload.title());
        let mut faults = survey.drift();
        if faults.is_empty() && is_crashing {
            faults.push("a pod keeps crashing".into());
        }
        let restarts = survey.is_changed && self.restarts(workload, &survey, run).await?;
        let strategy = Exclusive { storage: spec.workload.has_volume(), ..Exclusive::default() }.strategy();
        let mut notes = Vec::new();
        if spec.ports.values().any(|port| port.publish.is_some()) {
            notes.push("on a cluster, `publish` is the local port of `shipway forward`".into());
        }
        Ok(Observation {
            matches_spec: !survey.is_changed && !has_stale_routes && !is_crashing,
            faults,
            gaps: Vec::new(),
            adoptions: survey.details.into_iter().map(Detail::Text).collect(),
            replacement: restarts.then_some(strategy),
            predecessors: predecessors.iter().map(|old| as_predecessor(old, workload)).collect(),
            consequences: Vec::new(),
            outputs: survey.marks.into_iter().chain([PROVEN.output(&workload.body)]).collect(),
            notes,
        })
    }

    async fn rollout<'a>(&'a self, spec: &'a ServiceSpec, run: &'a Run<'a>) -> Result<Box<dyn Rollout + 'a>> {
        let (cluster, service) = (&self.0.main, &spec.workload.name);
        let Objects { contents, workload, routes } = self.objects(spec, run).await?;
        let proven = proven(run).filter(|_| run.was_deployed());
        Ok(Box::new(WorkloadRollout {
            cluster,
            service,
            title: title(spec),
            predecessors: cluster.predecessors(&workload, service.as_str(), run).await?,
            wanted: workload,
            contents,
            routes,
            proven: proven.map(|body| Wanted::at_home(&cluster.owner, body, run)),
            run,
            progress: Default::default(),
        }))
    }

    /// A rollout ends only when its pods are ready. A workload that was there already is asked again.
    async fn confirm(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        if run.was_executed() {
            return Ok(());
        }
        let (cluster, workload) = (&self.0.main, self.objects(spec, run).await?.workload);
        match cluster.find(&workload.served, &workload.namespace, workload.name(), View::Own).await? {
            Some(live) => cluster.confirm(Wait::new(&workload.served, live, &title(spec), run), run).await,
            None => Err(Error::failed(format!("{} was deleted during this run", title(spec))).hint("run it again")),
        }
    }

    async fn recheck(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let (cluster, Objects { workload, routes, .. }) = (&self.0.main, self.objects(spec, run).await?);
        cluster.look_again();
        let (title, route) = (title(spec), &routes[0]);
        let held = if run.is_held() { proven(run) } else { None };
        let deployed = held.as_ref().unwrap_or(&workload.body);
        let (found, ()) = tokio::try_join!(
            cluster.find(&route.served, &route.namespace, route.name(), View::Own),
            cluster.recheck(deployed, &workload.namespace, &title, run)
        )?;
        found.map(drop).ok_or_else(|| {
            Error::failed(format!("the Service of {title} was deleted during this run")).hint("run it again")
        })
    }

    async fn remove(&self, run: &Run<'_>) -> Result<()> {
        let cluster = &self.0.main;
        let kinds = ["Deployment", "StatefulSet", ROUTES[0], ROUTES[1]];
        cluster.delete_all(&cluster.others_of_op(&kinds, &[], run).await?, run).await
    }
}
