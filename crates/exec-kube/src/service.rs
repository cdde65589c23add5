//! Keeps a service's Deployment, Service and Ingresses as its spec says, and backs out of a rollout that fails.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use http::Method;
use serde_json::json;
use shipway_exec::{Error, ErrorKind, Executor, Preview, Result, Run};
use shipway_ops::workload::{check_service, differences};
use shipway_readiness::Verdict as Readiness;
use shipway_schema::spec::{ServiceSpec, op_type};
use shipway_schema::{Action, Impact, Json, Output, Outputs};

use crate::api::{ReplyExt, items, name, text};
use crate::apply::Survey;
use crate::backend::Kube;
use crate::cluster::{annotation, annotation_of};
use crate::kinds::Served;
use crate::mirror::View;
use crate::verdict::{Verdict, Wanted};
use crate::wait::await_routes;
use crate::workloads::{Made, Maker};

pub(crate) struct EnsureService(pub Arc<Kube>);

/// The output that holds the last Deployment that became ready.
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

impl EnsureService {
    /// Deployments of other services that are going away, and have a claim of this one's mounted.
    async fn rivals(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Vec<Arc<Json>>> {
        let claims: Vec<_> = spec
            .workload
            .containers()
            .flat_map(|container| container.volumes.values())
            .map(|volume| volume.name.expose())
            .collect();
        let shares = |other: &Json| {
            items(&other["spec"]["template"]["spec"]["volumes"])
                .iter()
                .any(|volume| claims.contains(&text(volume, "/persistentVolumeClaim/claimName")))
        };
        let all = if claims.is_empty() { Vec::new() } else { self.0.main.own("Deployment").await? };
        Ok(all
            .into_iter()
            .filter(|other| {
                name(other) != spec.workload.name.as_str()
                    && shares(other)
                    && run.is_undeclared(annotation_of(other, annotation::OP))
            })
            .collect())
    }

    async fn roll_out(&self, deployment: &Wanted, title: &str, run: &Run<'_>) -> Result<Arc<Json>> {
        let cluster = &self.0.main;
        let mut verdict = cluster.verdict(deployment, run).await?;
        if let Verdict::Changed(live, _) | Verdict::Rejected(live, _) = &verdict
            && live["spec"]["strategy"]["type"] != deployment.body["spec"]["strategy"]["type"]
        {
            // Settings of the old strategy that the server has filled in would make the new one invalid.
            let strategy = json!({ "spec": { "strategy": { "type": deployment.body["spec"]["strategy"]["type"], "rollingUpdate": null } } });
            cluster
                .api
                .dated(Method::PATCH, &deployment.path(), "application/merge-patch+json", Some(&strategy))
                .await
                .cannot(format!("update {title}"))?;
            verdict = Verdict::Changed(Arc::clone(live), Vec::new());
        }
        let live = cluster.carry_out(deployment, verdict, title, run).await?;
        run.interruptible(cluster.await_ready(&deployment.served, Arc::clone(&live), title, run)).await.map(|()| live)
    }

    /// Otherwise a version that failed would keep restarting, and might go live later with nobody watching.
    async fn back_out(&self, error: Error, failed: &Wanted, title: &str, run: &Run<'_>) -> Error {
        let proven = run.recorded_outputs().and_then(|outputs| outputs.get(PROVEN)).filter(|_| run.was_deployed());
        let Some(proven) = proven.filter(|proven| proven.value != failed.body && error.kind != ErrorKind::Interrupted)
        else {
            return error;
        };
        let cluster = &self.0.main;
        let previous = Wanted::at_home(&cluster.owner, proven.value.clone(), run);
        run.progress("going back to the previous version");
        let restore = async {
            let live = cluster.api.get(&previous.path()).await.cannot("read it")?;
            let live = cluster.carry_out(&previous, Verdict::Changed(Arc::new(live), Vec::new()), title, run).await?;
            run.interruptible(cluster.await_ready(&previous.served, live, title, run)).await
        };
        error.note(match restore.await {
            Ok(()) if failed.body["spec"]["strategy"]["type"] == "Recreate" => {
                // It is back, even if this wait is interrupted.
                drop(await_routes(run).await);
                "The previous version was started again, and is serving.".into()
            }
            Ok(()) => "The previous version is still serving.".into(),
            Err(second) => format!("The previous version could not be brought back: {second}."),
        })
    }
}

#[async_trait]
impl Executor for EnsureService {
    type Spec = ServiceSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_SERVICE;

    async fn preview(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Preview> {
        check_service(spec, run)?;
        let cluster = &self.0.main;
        let Objects { contents, workload, routes } = self.0.make(run, |maker| maker.service(spec)).await?;
        let (proven, stale) =
            (Output::plain(workload.body.clone()), cluster.others_of_op(&ROUTES, &routes, run).await?);
        let live = cluster.find(&workload.served, &workload.namespace, workload.name(), View::Own).await?;
        let template = |body: &Json| body["spec"]["template"].clone();
        let restarts = live.is_some()
            && run
                .recorded_outputs()
                .and_then(|outputs| outputs.get(PROVEN))
                .is_none_or(|old| template(&old.value) != template(&proven.value));
        let all: Vec<_> = [workload].into_iter().chain(routes).chain(contents).collect();
        let mut survey = if run.is_certain() {
            cluster.survey(&all, run).await?
        } else {
            try_join_all(
                all.iter()
                    .map(|wanted| cluster.claim(&wanted.served, &wanted.namespace, wanted.name(), run))
                    .collect::<Vec<_>>(),
            )
            .await?;
            Survey { is_changed: true, ..Survey::default() }
        };
        let is_unfinished = run.record().is_some_and(|record| record.attempt.is_some());
        let mut preview = if !survey.is_changed && stale.is_empty() && !is_unfinished {
            survey.marks.insert(PROVEN.into(), proven);
            Preview::unchanged(survey.marks)
        } else if !run.was_deployed() {
            Preview::new(Action::Create)
                .details(survey.details.into_iter().filter(|detail| detail.contains(": adopted")))
        } else {
            let is_drift = survey.details.iter().any(|detail| detail.contains("spec.template"));
            let told = [
                differences(run),
                survey.details,
                Vec::from_iter(is_unfinished.then(|| "its last deploy did not finish".into())),
            ];
            let impact = if spec.workload.has_volume() { Impact::Downtime } else { Impact::RollingRestart };
            Preview {
                impact: (restarts || is_drift).then_some(impact),
                ..Preview::new(Action::Update)
                    .details(told.into_iter().find(|told| !told.is_empty()).unwrap_or_default())
            }
        };
        for rival in self.rivals(spec, run).await?.iter().filter(|_| preview.action != Action::None).collect::<Vec<_>>()
        {
            preview.details.push(format!("takes over from {}", annotation_of(rival, annotation::OP)));
            preview.impact = Some(Impact::Downtime);
        }
        preview.notes.extend(
            spec.ports
                .values()
                .any(|port| port.publish.is_some())
                .then(|| "on a cluster, `publish` is the local port of `shipway forward`".into()),
        );
        Ok(preview)
    }

    async fn execute(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Outputs> {
        let (cluster, title) = (&self.0.main, format!("service {:?}", spec.workload.name.as_str()));
        let Objects { contents, workload, routes } = self.0.make(run, |maker| maker.service(spec)).await?;
        // A Service that exists keeps its ports until the pods that have the new ones are ready.
        let is_new =
            cluster.find(&routes[0].served, &routes[0].namespace, routes[0].name(), View::Own).await?.is_none();
        let (early, late) = routes.split_at(usize::from(is_new));
        let (mut marks, more) = tokio::try_join!(cluster.ensure_all(&contents, run), cluster.ensure_all(early, run))?;
        marks.extend(more);
        for rival in self.rivals(spec, run).await? {
            cluster.delete(&workload.served, &rival, run).await?;
        }
        match self.roll_out(&workload, &title, run).await {
            Ok(live) => marks.extend([workload.mark(&live), (PROVEN.into(), Output::plain(workload.body.clone()))]),
            Err(error) => return Err(self.back_out(error, &workload, &title, run).await),
        }
        marks.extend(cluster.ensure_all(late, run).await?);
        cluster.delete_all(&cluster.others_of_op(&ROUTES, &routes, run).await?, run).await?;
        // Not in `ready`: a run that is stopped here must leave the op unfinished, or the next would not wait.
        await_routes(run).await?;
        Ok(marks)
    }

    /// A rollout ends only when its pods are ready. A Deployment that was there already is asked again.
    async fn ready(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let (cluster, served, name) = (&self.0.main, Served::known("Deployment"), spec.workload.name.as_str());
        match cluster.latest(&served, &cluster.owner.home, name).await?.filter(|_| !run.was_executed()) {
            Some(live) if shipway_readiness::verdict(&live) != Readiness::Ready => {
                cluster.await_ready(&served, live, &format!("service {name:?}"), run).await?;
                await_routes(run).await
            }
            _ => Ok(()),
        }
    }

    async fn delete(&self, _: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        self.0
            .main
            .delete_all(&self.0.main.others_of_op(&["Deployment", ROUTES[0], ROUTES[1]], &[], run).await?, run)
            .await
    }
}
