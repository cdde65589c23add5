//! The objects that a service and a job come to.

use serde_json::json;
use shipway_exec::{Error, Result};
use shipway_schema::spec::{Ingress, JobSpec, NamedContainerSpec, PortSpec, ProbeSpec, ServiceSpec, WorkloadSpec};
use shipway_schema::{Json, Name};
use shipway_workload::crash::{STAYS_UP, must_stay_up};

use super::materials::Materials;
use super::patch::{drop_unset, merge, patch, patch_for, patched, sets_field};
use super::pod::{PodBuilder, PodTemplate, escaped_words};
use crate::api::fields::items;
use crate::owner::{ObjectOwner, label, role};

/// How long an old pod goes on serving after it has left its Service, while nodes learn of that.
const DRAIN_SECONDS: u64 = 2;
const STOP_TIMEOUT_MS: u64 = 10_000;
/// The controllers of StatefulSets and CronJobs add 11 characters to make a label's value, which has at most 63.
const LONGEST_SUFFIXED_NAME: usize = 52;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(crate) struct ServiceObjects<T = Json> {
    /// The ConfigMaps and Secrets that its pods mount.
    pub contents: Vec<T>,
    pub workload: T,
    /// Its Service, then its Ingresses.
    pub routes: Vec<T>,
}

impl ServiceObjects {
    pub fn map<T>(self, convert: impl Fn(Json) -> T) -> ServiceObjects<T> {
        ServiceObjects {
            contents: self.contents.into_iter().map(&convert).collect(),
            workload: convert(self.workload),
            routes: self.routes.into_iter().map(&convert).collect(),
        }
    }
}

pub(crate) struct JobObjects<T = Json> {
    /// The ConfigMaps and Secrets that its pods mount.
    pub contents: Vec<T>,
    /// For one run.
    pub job: T,
    /// If it has a schedule.
    pub cron_job: Option<T>,
}

impl JobObjects {
    pub fn map<T>(self, convert: impl Fn(Json) -> T) -> JobObjects<T> {
        JobObjects {
            contents: self.contents.into_iter().map(&convert).collect(),
            job: convert(self.job),
            cron_job: self.cron_job.map(&convert),
        }
    }
}

pub(crate) struct WorkloadMaker<'a> {
    pub owner: &'a ObjectOwner,
    pub materials: &'a dyn Materials,
    pub pull_secret: Option<&'a str>,
    /// Kubernetes 1.30 can sleep before it stops a container, with no program in the image.
    pub can_drain: bool,
}

impl WorkloadMaker<'_> {
    pub fn service(&self, spec: &ServiceSpec) -> Result<ServiceObjects> {
        let workload = &spec.workload;
        let drains = self.can_drain && !workload.has_volume() && !spec.ports.is_empty();
        let drain_seconds = if drains { DRAIN_SECONDS } else { 0 };
        let pod = self.template(workload, role::SERVICE, &server_fields(spec, drain_seconds), drain_seconds)?;
        let selector = json!({
            label::DEPLOYMENT: self.owner.deployment.id(),
            label::NAME: workload.name,
            label::ROLE: role::SERVICE,
        });
        let stays_up = must_stay_up(spec.ready.is_some(), !workload.sidecars.is_empty());
        let common = json!({
            "replicas": spec.replicas,
            "selector": { "matchLabels": selector },
            "revisionHistoryLimit": 2,
            "minReadySeconds": stays_up.then_some(STAYS_UP.as_secs()),
        });
        let mut server = if workload.has_volume() {
            self.single_server(workload, common, pod.template)
        } else {
            self.rolling_deployment(workload, common, pod.template)
        };
        patch(&mut server, &patch_for(&workload.main, "workload"));
        if workload.has_volume() {
            check_single_server(workload, &server)?;
        }

        let mut routes = vec![self.service_object(spec, &selector)];
        for (name, port) in &spec.ports {
            if let Some(ingress) = &port.ingress {
                routes.push(self.ingress(workload, name, ingress));
            }
        }
        Ok(ServiceObjects { contents: pod.contents, workload: server, routes })
    }

    pub fn job(&self, spec: &JobSpec) -> Result<JobObjects> {
        let workload = &spec.workload;
        let pod = self.template(workload, role::JOB, &json!({}), 0)?;
        let mut job = self.object("Job", &workload.name, workload, json!({ "backoffLimit": 0 }));
        job["spec"]["template"] = pod.template;
        let mut cron_job = spec.schedule.as_ref().map(|schedule| self.cron_job(workload, schedule, &job));
        patch(cron_job.as_mut().unwrap_or(&mut job), &patch_for(&workload.main, "workload"));
        Ok(JobObjects { contents: pod.contents, job, cron_job })
    }

    /// `main_fields` are added to the main container.
    fn template(
        &self,
        workload: &WorkloadSpec,
        role: &str,
        main_fields: &Json,
        drain_seconds: u64,
    ) -> Result<PodTemplate> {
        let mut pod = PodBuilder::new(self.owner, &workload.name, self.materials);
        let mut init_containers = Vec::new();
        // A sidecar is an init container that is restarted.
        for (companions, restart_policy) in [(&workload.init, None), (&workload.sidecars, Some("Always"))] {
            for named in companions {
                check_companion(workload, named)?;
                let mut container = pod.container(named.name.as_str(), &named.container, Some(&workload.config))?;
                container["restartPolicy"] = json!(restart_policy);
                init_containers.push(patched(container, &named.container));
            }
        }
        let mut main = pod.container(workload.name.as_str(), &workload.main, Some(&workload.config))?;
        merge(&mut main, main_fields);
        let stop_seconds = workload.stop_timeout_ms.unwrap_or(STOP_TIMEOUT_MS).div_ceil(1000);
        let spec = json!({
            "initContainers": init_containers,
            "containers": [patched(main, &workload.main)],
            "restartPolicy": (role == role::JOB).then_some("Never"),
            "terminationGracePeriodSeconds": stop_seconds + drain_seconds,
        });
        Ok(pod.finish(role, spec, &workload.main, self.pull_secret))
    }

    fn object(&self, kind: &str, name: &Name, workload: &WorkloadSpec, spec: Json) -> Json {
        let mut object = self.owner.object(kind, name.as_str(), &[(label::NAME, workload.name.as_str())]);
        object["spec"] = spec;
        drop_unset(&mut object);
        object
    }

    fn rolling_deployment(&self, workload: &WorkloadSpec, spec: Json, template: Json) -> Json {
        let mut deployment = self.object("Deployment", &workload.name, workload, spec);
        deployment["spec"]["strategy"] = json!({
            "type": "RollingUpdate",
            "rollingUpdate": { "maxUnavailable": 0, "maxSurge": "50%" },
        });
        deployment["spec"]["template"] = template;
        deployment
    }

    /// The workload of a service that has a volume. Two servers on one data folder corrupt it, and a Deployment starts
    /// a deleted pod's successor while that is still stopping. A StatefulSet waits.
    fn single_server(&self, workload: &WorkloadSpec, mut spec: Json, mut template: Json) -> Json {
        let replicas = spec["replicas"].as_u64().unwrap_or(1);
        spec["replicas"] = replicas.into();
        // A StatefulSet names its pod's host itself. An app may keep its data under the name that the user chose.
        let names_its_host = ["hostname", "subdomain"].iter().any(|key| !template["spec"][key].is_null());
        let mut server = if names_its_host {
            // The rule must hold across the nodes, which all have one operating system.
            self.forbid_second_pod(workload, &mut template, "kubernetes.io/os");
            merge(&mut spec, &json!({ "strategy": { "type": "Recreate" } }));
            self.object("Deployment", &workload.name, workload, spec)
        } else {
            // A StatefulSet never has two pods of one name, so the rule is needed only within a node.
            self.forbid_second_pod(workload, &mut template, "kubernetes.io/hostname");
            // With the policy `OrderedReady`, it would never replace a pod that is broken.
            merge(&mut spec, &json!({ "serviceName": workload.name, "podManagementPolicy": "Parallel" }));
            self.object("StatefulSet", &workload.name.within(LONGEST_SUFFIXED_NAME), workload, spec)
        };
        server["spec"]["template"] = template;
        server
    }

    /// Has the scheduler refuse a second pod, as after `kubectl scale`, until the first is gone.
    fn forbid_second_pod(&self, workload: &WorkloadSpec, template: &mut Json, topology_key: &str) {
        template["metadata"]["labels"][label::HAS_DATA] = "true".into();
        let peers = json!({
            label::DEPLOYMENT: self.owner.deployment.id(),
            label::NAME: workload.name,
            label::HAS_DATA: "true",
        });
        let mut terms = items(&template["spec"]["affinity"]["podAntiAffinity"][REQUIRED]).to_vec();
        terms.push(json!({ "labelSelector": { "matchLabels": peers }, "topologyKey": topology_key }));
        merge(&mut template["spec"], &json!({ "affinity": { "podAntiAffinity": { REQUIRED: terms } } }));
    }

    fn service_object(&self, spec: &ServiceSpec, selector: &Json) -> Json {
        let workload = &spec.workload;
        let ports: Vec<_> = spec
            .ports
            .iter()
            .map(|(name, port)| json!({ "name": name, "port": port.port, "protocol": protocol(port) }))
            .collect();
        let fields = json!({ "selector": selector, "clusterIP": ports.is_empty().then_some("None"), "ports": ports });
        let mut service = self.object("Service", &workload.name, workload, fields);
        patch(&mut service, &patch_for(&workload.main, "service"));
        service
    }

    fn ingress(&self, workload: &WorkloadSpec, port: &Name, ingress: &Ingress) -> Json {
        let name = workload.name.join(port.as_str());
        let path = json!({
            "path": ingress.path.as_deref().unwrap_or("/"),
            "pathType": "Prefix",
            "backend": { "service": { "name": workload.name, "port": { "name": port } } },
        });
        let tls = ingress.tls.as_ref().map(|tls| {
            let secret = if tls == "true" { name.join("tls").to_string() } else { tls.clone() };
            json!([{ "hosts": [ingress.host], "secretName": secret }])
        });
        let spec = json!({
            "ingressClassName": ingress.class,
            "rules": [{ "host": ingress.host, "http": { "paths": [path] } }],
            "tls": tls,
        });
        let mut object = self.object("Ingress", &name, workload, spec);
        object["metadata"]["annotations"] = json!(ingress.annotations);
        object
    }

    fn cron_job(&self, workload: &WorkloadSpec, schedule: &str, job: &Json) -> Json {
        let spec = json!({ "schedule": schedule, "concurrencyPolicy": "Forbid" });
        let mut cron_job = self.object("CronJob", &workload.name.within(LONGEST_SUFFIXED_NAME), workload, spec);
        cron_job["spec"]["jobTemplate"] = json!({
            "metadata": { "labels": job["metadata"]["labels"] },
            "spec": job["spec"],
        });
        cron_job
    }
}

fn protocol(port: &PortSpec) -> String {
    port.protocol.as_str().to_uppercase()
}

/// What a service's main container has and a job's does not.
fn server_fields(spec: &ServiceSpec, drain_seconds: u64) -> Json {
    let ports: Vec<_> =
        spec.ports.values().map(|port| json!({ "containerPort": port.port, "protocol": protocol(port) })).collect();
    json!({
        "ports": ports,
        "readinessProbe": spec.ready.as_ref().map(|ready| probe(ready, READINESS)),
        "livenessProbe": spec.live.as_ref().map(|live| probe(live, LIVENESS)),
        // However slowly it starts, `live` counts only once it has.
        "startupProbe": spec.live.as_ref().map(|live| probe(spec.ready.as_ref().unwrap_or(live), STARTUP)),
        "lifecycle": (drain_seconds > 0).then(|| json!({ "preStop": { "sleep": { "seconds": drain_seconds } } })),
    })
}

struct ProbeTiming {
    period_seconds: u32,
    failure_threshold: u32,
}

const READINESS: ProbeTiming = ProbeTiming { period_seconds: 1, failure_threshold: 5 };
const LIVENESS: ProbeTiming = ProbeTiming { period_seconds: 10, failure_threshold: 3 };
const STARTUP: ProbeTiming = ProbeTiming { period_seconds: 1, failure_threshold: 3600 };

fn probe(spec: &ProbeSpec, timing: ProbeTiming) -> Json {
    let mut probe = match spec {
        ProbeSpec::Http { port, path } => json!({ "httpGet": { "port": port, "path": path } }),
        ProbeSpec::Tcp { port } => json!({ "tcpSocket": { "port": port } }),
        ProbeSpec::Exec(words) => json!({ "exec": { "command": escaped_words(words) } }),
    };
    probe["periodSeconds"] = timing.period_seconds.into();
    probe["timeoutSeconds"] = 5.into();
    probe["failureThreshold"] = timing.failure_threshold.into();
    probe
}

/// Refuses an init container or a sidecar that reaches beyond itself.
fn check_companion(workload: &WorkloadSpec, companion: &NamedContainerSpec) -> Result<()> {
    let patches = |key: &str| !patch_for(&companion.container, key).is_null();
    if companion.name == workload.name || ["workload", "pod", "service"].into_iter().any(patches) {
        let message = format!(
            "container {:?} of {} has the workload's name, or patches more than itself",
            companion.name.as_str(),
            workload.name
        );
        return Err(Error::refused(message).hint("give it a name of its own, and only `container` in its `kube` block"));
    }
    Ok(())
}

/// Refuses a `workload` patch that does not fit a service with a volume.
fn check_single_server(workload: &WorkloadSpec, server: &Json) -> Result<()> {
    let name = workload.name.as_str();
    let own_patch = patch_for(&workload.main, "workload");
    for key in ["strategy", "updateStrategy", "progressDeadlineSeconds", "paused"] {
        if sets_field(&own_patch, key) {
            return Err(Error::refused(format!("service {name:?} has a volume, so it takes no `{key}`"))
                .hint("remove that from its `kube.workload`; its old pod always stops first"));
        }
    }
    if server["spec"]["replicas"].as_u64() > Some(1) {
        return Err(Error::refused(format!("service {name:?} has a volume, so it has one replica"))
            .hint("remove `replicas` from its `kube.workload`; two would write the same files"));
    }
    Ok(())
}
