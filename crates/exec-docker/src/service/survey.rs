//! Sorts a service's pods by what must become of them.

use std::collections::BTreeSet;
use std::time::Duration;

use shipway_exec::{Outputs, Private, Run};
use shipway_workload::crash::{probation, probation_by_count};
use shipway_workload::service::Strategy;

use crate::observe::container::{Container, Status};
use crate::observe::vitals::Vitals;
use crate::options::ContainerOptions;
use crate::pod::model::{Member, Pod};
use crate::service::fault::{HealthyPod, PodFault};
use crate::volume::unnamed_set::UnnamedSet;

/// The output that tells which pods were ready last.
pub(super) const READY_VERSION: Private<String> = Private::new("version");

/// The pods that a service should have.
pub(super) struct WantedPods<'a> {
    pub version: String,
    pub replicas: u32,
    pub healthy: HealthyPod<'a>,
}

#[derive(Default)]
pub(super) struct PodSurvey {
    pub version: String,
    /// Of this version, and whole, though one may lack the service's name.
    pub current: Vec<Pod>,
    /// The replicas that have no current pod.
    pub missing: Vec<u32>,
    /// Up, and to be replaced or scaled away.
    pub outgoing: Vec<Pod>,
    /// Of the last version that was ready, and stopped. They come back if their successors fail.
    pub stopped: Vec<Pod>,
    /// Of no use: of a version that failed, or of this one and broken.
    pub broken: Vec<Pod>,
    /// Other services' pods that hold a port, a volume or a name which this one takes over.
    pub conflicting: Vec<Pod>,
    /// Compose's containers that it takes the place of.
    pub adopted: Vec<Container>,
    /// The unnamed volumes that new pods get.
    pub inherited: UnnamedSet,
    pub has_data: bool,
    /// How the outgoing pods give way to the new ones.
    pub strategy: Strategy,
    pub faults: BTreeSet<PodFault>,
}

impl PodSurvey {
    /// Sorts the service's own pods, which must have their vitals. `ready_version` is the last one that was ready.
    pub fn sort(pods: Vec<Pod>, wanted: &WantedPods<'_>, ready_version: Option<&str>) -> Self {
        let mut survey = Self { version: wanted.version.clone(), ..Self::default() };
        for pod in pods {
            let has_wanted_version = pod.version == wanted.version;
            if has_wanted_version && pod.replica <= wanted.replicas {
                let fault = wanted.healthy.fault_of(&pod);
                survey.faults.extend(fault);
                // A rollout gives a pod the name that it lacks.
                let lacks_only_alias = fault == Some(PodFault::NoAlias) && !pod.is_standalone();
                if fault.is_none() || lacks_only_alias {
                    survey.current.push(pod);
                } else {
                    survey.broken.push(pod);
                }
            } else if pod.is_up() {
                survey.outgoing.push(pod);
            } else if !has_wanted_version && ready_version == Some(&pod.version) && pod.main().is_some() {
                survey.stopped.push(pod);
            } else {
                survey.broken.push(pod);
            }
        }
        let is_missing = |replica: &u32| survey.current.iter().all(|pod| pod.replica != *replica);
        survey.missing = (1..=wanted.replicas).filter(is_missing).collect();
        survey
    }

    /// The containers of the pods that served last.
    pub fn previous_containers(&self) -> impl Iterator<Item = &Container> {
        self.stopped.iter().chain(&self.outgoing).flat_map(Pod::listed)
    }

    /// Where several have had a volume in one place, that of the pod which served last.
    pub fn earlier_unnamed(&self, options: &ContainerOptions, run: &Run<'_>) -> UnnamedSet {
        let mut unnamed = UnnamedSet::default().with_those_of(self.broken.iter().flat_map(Pod::listed));
        // To Compose, a service that comes back after `down` starts with new ones.
        if run.was_deployed() || !options.is_standalone() {
            unnamed.overlay(UnnamedSet::recorded(run.record()));
        }
        let mut unnamed = unnamed.with_those_of(self.previous_containers());
        for (replica, container) in (1..).zip(&self.adopted) {
            unnamed.add(container, replica);
        }
        unnamed
    }

    /// How long new pods must stay up because this version has crashed before.
    pub fn probation(&self, run: &Run<'_>) -> Duration {
        let members = self.broken.iter().filter(|pod| pod.version == self.version).flat_map(Pod::long_running);
        let ended = members.filter(|member| member.status() != Status::RUNNING).filter_map(Member::vitals);
        // A program that a signal ends looks stopped, but nobody stops one that is still being deployed.
        let crashed = ended.filter(|vitals| vitals.has_crashed || vitals.restarts > 0 || run.is_unfinished());
        let owed = |vitals: &Vitals| vitals.life().map_or(probation_by_count(vitals.restarts), probation);
        crashed.map(owed).max().unwrap_or_default()
    }

    /// `serving` are the pods that serve.
    pub fn outputs(&self, serving: &[Pod], run: &Run<'_>) -> Outputs {
        let pods = self.broken.iter().chain(&self.stopped).chain(&self.outgoing).chain(serving);
        let mut outputs = UnnamedSet::recorded(run.record()).with_those_of(pods.flat_map(Pod::listed)).to_outputs();
        outputs.extend([READY_VERSION.output(&self.version)]);
        outputs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::container;
    use crate::names::{label, role};

    fn pod(version: &str, replica: &str, status: Status) -> Pod {
        let name = format!("{version}.{replica}");
        let labels = [(label::POD, name.as_str()), (label::VERSION, version), (label::REPLICA, replica)];
        Pod::all(&[Container { status, ..container(role::MAIN, &labels) }]).remove(0)
    }

    /// Two replicas of `new` are wanted, and `old` was ready last.
    fn sorted(pods: Vec<Pod>) -> PodSurvey {
        let healthy = HealthyPod { sidecars: 0, networks: Vec::new(), alias: "web" };
        PodSurvey::sort(pods, &WantedPods { version: "new".into(), replicas: 2, healthy }, Some("old"))
    }

    fn names(pods: &[Pod]) -> Vec<&str> {
        pods.iter().map(|pod| pod.name.as_str()).collect()
    }

    #[test]
    fn a_stopped_replica_is_missing_and_one_too_many_is_outgoing() {
        let survey = sorted(vec![
            pod("new", "1", Status::RUNNING),
            pod("new", "2", Status::EXITED),
            pod("new", "3", Status::RUNNING),
        ]);
        assert_eq!(names(&survey.current), ["new.1"]);
        assert_eq!(names(&survey.broken), ["new.2"]);
        assert_eq!(names(&survey.outgoing), ["new.3"]);
        assert_eq!(survey.missing, [2]);
        assert_eq!(survey.faults, [PodFault::Stopped].into());
    }

    #[test]
    fn only_the_version_that_was_ready_last_is_kept_to_go_back_to() {
        let survey = sorted(vec![pod("old", "1", Status::EXITED), pod("failed", "1", Status::EXITED)]);
        assert_eq!(names(&survey.stopped), ["old.1"]);
        assert_eq!(names(&survey.broken), ["failed.1"]);
    }
}
