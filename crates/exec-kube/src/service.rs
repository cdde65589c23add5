//! Keeps a service's workload, Service and Ingresses as its spec says. This file tells what must change; `rollout` changes it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_ops::workload::{check_service, differences};
use shipway_schema::spec::{ServiceSpec, op_type};
use shipway_schema::{Action, Impact, Json, Output, Outputs};

use crate::adoption::cannot_adopt;
use crate::api::is_leaving;
use crate::apply::Survey;
use crate::backend::Kube;
use crate::cluster::{annotation, annotation_of};
use crate::handover::Predecessor;
use crate::mirror::View;
use crate::pods::keeps_crashing;
use crate::rollout::{Rollout, has_claim};
use crate::verdict::{Verdict, Wanted};
use crate::wait::Wait;
use crate::workloads::{Made, Maker};

pub(crate) struct EnsureService(pub Arc<Kube>);

/// The output that holds the last workload that became ready.
const PROVEN: &str = ".proven";
const ROUTES: [&str; 2] = ["Service", "Ingress"];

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

fn title(spec: &ServiceSpec) -> String {
    format!("service {:?}", spec.workload.name.as_str())
}

fn proven<'r>(run: &Run<'r>) -> Option<&'r Json> {
    Some(&run.recorded_outputs()?.get(PROVEN)?.value)
}

impl EnsureService {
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

fn succession(old: &Predecessor, new: &Wanted) -> String {
    if old.is_another_ops {
        format!("takes over from {}", annotation_of(&old.live, annotation::OP))
    } else {
        format!("{} is replaced by {}", old.title(), new.title())
    }
}

#[async_trait]
impl Executor for EnsureService {
    type Spec = ServiceSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_SERVICE;

    async fn preview(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Preview> {
        check_service(spec, run)?;
        let (cluster, Objects { contents, workload, routes }) = (&self.0.main, self.objects(spec, run).await?);
        let has_stale_routes = !cluster.others_of_op(&ROUTES, &routes, run).await?.is_empty();
        let all: Vec<_> = [workload].into_iter().chain(routes).chain(contents).collect();
        let (workload, mut survey) = (&all[0], self.survey(&all, run).await?);
        let mut predecessors = cluster.predecessors(workload, spec.workload.name.as_str(), run).await?;
        let is_crashing = self.is_crashing(workload).await?;
        let is_settled = !survey.is_changed && !has_stale_routes && !is_crashing && !run.is_unfinished();
        // One that has left the stack and has been stopped already only waits to be removed.
        predecessors.retain(|old| !old.is_another_ops || old.live["spec"]["replicas"] != 0);

        let mut preview = if is_settled && predecessors.is_empty() {
            survey.marks.insert(PROVEN.into(), Output::plain(workload.body.clone()));
            Preview::unchanged(std::mem::take(&mut survey.marks))
        } else if !run.was_deployed() {
            Preview::new(Action::Create).details(&survey.details)
        } else {
            survey.missing.retain(|title| predecessors.is_empty() || *title != workload.title());
            let causes = [
                differences(run),
                survey.drift(),
                Vec::from_iter(is_crashing.then(|| "a pod keeps crashing".into())),
                Vec::from_iter(run.is_unfinished().then(|| "its last deploy did not finish".into())),
            ];
            Preview::new(Action::Update).details(causes.into_iter().find(|told| !told.is_empty()).unwrap_or_default())
        };
        if preview.action != Action::None {
            let in_place = if spec.workload.has_volume() { Impact::Downtime } else { Impact::RollingRestart };
            let in_place = self.restarts(workload, &survey, run).await?.then_some(in_place);
            let of = |old: &Predecessor| if old.shares_data { Impact::Downtime } else { Impact::RollingRestart };
            preview.impact = predecessors.iter().map(of).chain(in_place).max();
            preview.details.extend(predecessors.iter().map(|old| succession(old, workload)));
        }
        if spec.ports.values().any(|port| port.publish.is_some()) {
            preview.notes.push("on a cluster, `publish` is the local port of `shipway forward`".into());
        }
        Ok(preview)
    }

    async fn execute(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Outputs> {
        let (cluster, service) = (&self.0.main, &spec.workload.name);
        let Objects { contents, workload, routes } = self.objects(spec, run).await?;
        // A Service that exists keeps its ports and its pods until the new ones are ready.
        let is_new = cluster.claim(&routes[0].served, &routes[0].namespace, routes[0].name(), run).await?.is_none();
        let (early, late) = routes.split_at(usize::from(is_new));
        let (mut marks, more) = tokio::try_join!(cluster.ensure_all(&contents, run), cluster.ensure_all(early, run))?;
        marks.extend(more);
        let proven = proven(run).filter(|_| run.was_deployed());
        let rollout = Rollout {
            cluster,
            service,
            title: &title(spec),
            wanted: &workload,
            proven: proven.map(|body| Wanted::at_home(&cluster.owner, body.clone(), run)),
            predecessors: cluster.predecessors(&workload, service.as_str(), run).await?,
            run,
        };
        marks.extend(rollout.carry_out(late).await?);
        marks.insert(PROVEN.into(), Output::plain(workload.body.clone()));
        cluster.delete_all(&cluster.others_of_op(&ROUTES, &routes, run).await?, run).await?;
        Ok(marks)
    }

    /// A rollout ends only when its pods are ready. A workload that was there already is asked again.
    async fn ready(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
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
        let deployed = proven(run).filter(|_| run.is_held()).unwrap_or(&workload.body);
        let (found, ()) = tokio::try_join!(
            cluster.find(&route.served, &route.namespace, route.name(), View::Own),
            cluster.recheck(deployed, &workload.namespace, &title, run)
        )?;
        found.map(drop).ok_or_else(|| {
            Error::failed(format!("the Service of {title} was deleted during this run")).hint("run it again")
        })
    }

    async fn delete(&self, _: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let cluster = &self.0.main;
        let kinds = ["Deployment", "StatefulSet", ROUTES[0], ROUTES[1]];
        cluster.delete_all(&cluster.others_of_op(&kinds, &[], run).await?, run).await
    }
}
