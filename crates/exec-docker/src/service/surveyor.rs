//! Gathers what a survey of a service needs from its spec, its record and the engine.

use std::path::PathBuf;
use std::sync::Arc;

use shipway_exec::{Result, Run};
use shipway_schema::spec::ServiceSpec;
use shipway_workload::service::{Exclusive, Neighbour};

use crate::compose::adoption::Adoption;
use crate::names::{Names, label};
use crate::network::side::memberships;
use crate::observe::container::Container;
use crate::options::ContainerOptions;
use crate::pod::model::Pod;
use crate::pod::version::Versions;
use crate::service::claims::{FixedPort, holds_any_port, holds_any_storage, outside_storage};
use crate::service::fault::HealthyPod;
use crate::service::survey::{PodSurvey, READY_VERSION, WantedPods};
use crate::volume::unnamed::UnnamedVolumes;

pub(crate) struct Surveyor {
    pub versions: Arc<Versions>,
    pub adoption: Arc<Adoption>,
    pub unnamed: Arc<UnnamedVolumes>,
    pub names: Arc<Names>,
    /// What the sources of bind mounts are relative to.
    pub folder: PathBuf,
}

impl Surveyor {
    /// Sorts the service's own pods, which must have their vitals. It makes no request.
    pub(super) fn own_pods(&self, containers: &[Container], spec: &ServiceSpec, run: &Run<'_>) -> Result<PodSurvey> {
        let workload = &spec.workload;
        let bindings: Vec<_> = spec.ports.values().map(|port| (port.port, port.protocol, port.publish)).collect();
        let memberships = memberships(&self.names, &ContainerOptions::of(&workload.main)?);
        let wanted = WantedPods {
            version: self.versions.of(workload, bindings, run)?,
            replicas: spec.replicas.unwrap_or(1),
            healthy: HealthyPod {
                sidecars: workload.sidecars.len(),
                networks: memberships.into_iter().map(|membership| membership.network).collect(),
                alias: workload.name.as_str(),
            },
        };
        let ready_version = READY_VERSION.read(run.recorded_outputs());
        Ok(PodSurvey::sort(Pod::of_op(containers, &run.op().id), &wanted, ready_version.as_deref()))
    }

    /// Also finds what new pods must take over, and whether that has to stop first.
    pub(super) async fn survey(
        &self,
        containers: &[Container],
        spec: &ServiceSpec,
        run: &Run<'_>,
    ) -> Result<PodSurvey> {
        let workload = &spec.workload;
        let mut survey = self.own_pods(containers, spec, run)?;
        survey.adopted = self.adoption.containers_of(workload, run).await?;
        if survey.missing.is_empty() {
            return Ok(survey);
        }
        let options = ContainerOptions::of(&workload.main)?;
        let ports = FixedPort::all_of(spec)?;
        let outside = outside_storage(workload, &self.folder)?;
        survey.inherited = self.unnamed.inheritable(survey.earlier_unnamed(&options, run), workload).await?;
        let has_volumes = workload.has_volume() || !survey.inherited.is_empty();
        survey.has_data = has_volumes || !outside.is_empty();

        let unshared = if options.starts_first() { Vec::new() } else { outside };
        let volumes = workload.containers().flat_map(|container| container.volumes.values());
        let storage: Vec<_> = volumes.map(|volume| volume.name.expose().to_owned()).chain(unshared.clone()).collect();
        for pod in Pod::all(containers.iter().filter(|container| container.is_of_a_service())) {
            if !pod.is_active() || pod.belongs_to(&run.op().id) {
                continue;
            }
            let neighbour = Neighbour {
                is_undeclared: run.is_undeclared(&pod.op),
                has_same_name: pod.listed().any(|container| container.label(label::NAME) == workload.name.as_str()),
                shares_storage: holds_any_storage(&pod, &storage),
                holds_port: holds_any_port(&pod, &ports),
            };
            if neighbour.succession().is_some() {
                survey.conflicting.push(pod);
            }
        }
        let exclusive = Exclusive {
            storage: has_volumes || !unshared.is_empty(),
            port: survey.outgoing.iter().chain(&survey.conflicting).any(|pod| holds_any_port(pod, &ports)),
            by_request: options.stops_first(),
        };
        survey.strategy = exclusive.strategy();
        Ok(survey)
    }
}
