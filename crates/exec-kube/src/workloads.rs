//! The objects that a service, a job and a volume come to. Nothing here reaches a cluster.

use data_encoding::BASE64;
use serde_json::json;
use shipway_exec::{Error, Result};
use shipway_ops::{RuntimeConfig, VCS_FILE};
use shipway_schema::spec::{Ingress, JobSpec, PortSpec, ProbeSpec, ServiceSpec, VolumeSpec, WorkloadSpec};
use shipway_schema::{Json, Name, reveal};
use shipway_workload::crash::{STAYS_UP, must_stay_up};

use crate::api::items;
use crate::cluster::{Owner, label, role};
use crate::patch::{merge, part, patch, tidy};
use crate::pod::{Materials, PodBuilder, escaped, patched};

/// How long an old pod goes on serving after it has left its Service, while nodes learn of that.
const DRAIN_SECONDS: u64 = 2;
const STOP_TIMEOUT_MS: u64 = 10_000;
const DEFAULT_CLAIM: u64 = 1 << 30;
/// The controller adds 11 characters to make a label's value, which has at most 63.
const LONGEST_STATEFUL_NAME: usize = 52;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(crate) struct Maker<'a> {
    pub owner: &'a Owner,
    pub materials: &'a dyn Materials,
    pub pull_secret: Option<&'a str>,
    /// Kubernetes 1.30 can sleep before it stops a container, with no program in the image.
    pub can_drain: bool,
}

/// A workload's objects, in the order in which they are applied.
pub(crate) struct Made {
    pub contents: Vec<Json>,
    pub workload: Json,
    /// Its Service and Ingresses.
    pub routes: Vec<Json>,
}

fn probe(probe: &ProbeSpec, period: u32, failures: u32) -> Json {
    let mut fields = match probe {
        ProbeSpec::Http { port, path } => json!({ "httpGet": { "port": port, "path": path } }),
        ProbeSpec::Tcp { port } => json!({ "tcpSocket": { "port": port } }),
        ProbeSpec::Exec(words) => json!({ "exec": { "command": words.iter().map(escaped).collect::<Vec<_>>() } }),
    };
    merge(&mut fields, &json!({ "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures }));
    fields
}

impl Maker<'_> {
    /// `more` are fields of the main container.
    fn template(&self, workload: &WorkloadSpec, role: &str, more: &Json, drain: u64) -> Result<(Json, Vec<Json>)> {
        let mut pod = PodBuilder::new(self.owner, &workload.name, self.materials);
        let mut companions = Vec::new();
        for (named, is_sidecar) in workload
            .init
            .iter()
            .map(|init| (init, false))
            .chain(workload.sidecars.iter().map(|sidecar| (sidecar, true)))
        {
            if named.name == workload.name
                || ["workload", "pod", "service"].iter().any(|key| !part(&named.container, key).is_null())
            {
                let message = format!(
                    "container {:?} of {} has the workload's name, or patches more than itself",
                    named.name.as_str(),
                    workload.name
                );
                return Err(
                    Error::refused(message).hint("give it a name of its own, and only `container` in its `kube` block")
                );
            }
            let mut container = pod.container(named.name.as_str(), &named.container, Some(&workload.config))?;
            container["restartPolicy"] = json!(is_sidecar.then_some("Always"));
            companions.push(patched(container, &named.container));
        }
        let mut main = pod.container(workload.name.as_str(), &workload.main, Some(&workload.config))?;
        merge(&mut main, more);
        let spec = json!({
        "initContainers": companions, "containers": [patched(main, &workload.main)],
        "restartPolicy": (role == role::JOB).then_some("Never"),
        "terminationGracePeriodSeconds": workload.stop_timeout_ms.unwrap_or(STOP_TIMEOUT_MS).div_ceil(1000) + drain,
        });
        Ok(pod.finish(role, spec, &workload.main, self.pull_secret))
    }

    fn object(&self, kind: &str, name: &Name, workload: &WorkloadSpec, spec: Json) -> Json {
        let mut object = self.owner.object(kind, name.as_str(), &[(label::NAME, workload.name.as_str())]);
        object["spec"] = spec;
        tidy(&mut object);
        object
    }

    pub fn service(&self, spec: &ServiceSpec) -> Result<Made> {
        let (workload, name) = (&spec.workload, &spec.workload.name);
        let protocol = |port: &PortSpec| port.protocol.as_str().to_uppercase();
        let drain = if self.can_drain && !workload.has_volume() && !spec.ports.is_empty() { DRAIN_SECONDS } else { 0 };
        let main = json!({
        "ports": spec.ports.values().map(|port| json!({ "containerPort": port.port, "protocol": protocol(port) })).collect::<Vec<_>>(),
        "readinessProbe": spec.ready.as_ref().map(|ready| probe(ready, 1, 5)),
        "livenessProbe": spec.live.as_ref().map(|live| probe(live, 10, 3)),
        // However slowly it starts, `live` counts only once it has.
        "startupProbe": spec.live.as_ref().map(|live| probe(spec.ready.as_ref().unwrap_or(live), 1, 3600)),
        "lifecycle": (drain > 0).then(|| json!({ "preStop": { "sleep": { "seconds": drain } } })),
        });
        let (template, contents) = self.template(workload, role::SERVICE, &main, drain)?;
        let selector =
            json!({ label::DEPLOYMENT: self.owner.deployment.id(), label::NAME: name, label::ROLE: role::SERVICE });
        let stays_up = must_stay_up(spec.ready.is_some(), !workload.sidecars.is_empty());
        let common = json!({
            "replicas": spec.replicas,
            "selector": { "matchLabels": selector },
            "revisionHistoryLimit": 2,
            "minReadySeconds": stays_up.then_some(STAYS_UP.as_secs()),
        });
        let mut server = if workload.has_volume() {
            self.single_server(workload, common, template)
        } else {
            let mut deployment = self.object("Deployment", name, workload, common);
            deployment["spec"]["strategy"] =
                json!({ "type": "RollingUpdate", "rollingUpdate": { "maxUnavailable": 0, "maxSurge": "50%" } });
            deployment["spec"]["template"] = template;
            deployment
        };
        patch(&mut server, &part(&workload.main, "workload"));
        if workload.has_volume() {
            check_single_server(workload, &server)?;
        }

        let ports: Vec<_> = spec
            .ports
            .iter()
            .map(|(name, port)| json!({ "name": name, "port": port.port, "protocol": protocol(port) }))
            .collect();
        let mut service = self.object(
            "Service",
            name,
            workload,
            json!({ "selector": selector, "clusterIP": ports.is_empty().then_some("None"), "ports": ports }),
        );
        patch(&mut service, &part(&workload.main, "service"));
        let ingresses = spec
            .ports
            .iter()
            .filter_map(|(port, declared)| Some(self.ingress(workload, port, declared.ingress.as_ref()?)));
        Ok(Made { contents, workload: server, routes: [service].into_iter().chain(ingresses).collect() })
    }

    /// The workload of a service that has a volume. Two servers on one data folder corrupt it, and a Deployment starts a
    /// deleted pod's successor while that is still stopping. A StatefulSet waits.
    fn single_server(&self, workload: &WorkloadSpec, mut spec: Json, mut template: Json) -> Json {
        // A StatefulSet names its pod's host itself. An app may keep its data under the name that the user has given it.
        let names_its_host = ["hostname", "subdomain"].iter().any(|key| !template["spec"][key].is_null());
        let (kind, name, more) = if names_its_host {
            ("Deployment", workload.name.clone(), json!({ "strategy": { "type": "Recreate" } }))
        } else {
            // In order, it would never replace a pod that is broken.
            let more = json!({ "serviceName": workload.name, "podManagementPolicy": "Parallel" });
            ("StatefulSet", workload.name.within(LONGEST_STATEFUL_NAME), more)
        };
        merge(&mut spec, &more);
        spec["replicas"] = spec["replicas"].as_u64().unwrap_or(1).into();

        // The scheduler then refuses a second pod, as after `kubectl scale`, until the first is gone. A StatefulSet sees
        // to its own pod. For a Deployment the rule must hold across the nodes, which all have one operating system.
        template["metadata"]["labels"][label::HAS_DATA] = "true".into();
        let peers = json!({ label::DEPLOYMENT: self.owner.deployment.id(), label::NAME: workload.name, label::HAS_DATA: "true" });
        let domain = if names_its_host { "kubernetes.io/os" } else { "kubernetes.io/hostname" };
        let term = json!({ "labelSelector": { "matchLabels": peers }, "topologyKey": domain });
        let terms = items(&template["spec"]["affinity"]["podAntiAffinity"][REQUIRED]).iter().cloned().chain([term]);
        let affinity = json!({ "affinity": { "podAntiAffinity": { REQUIRED: terms.collect::<Json>() } } });
        merge(&mut template["spec"], &affinity);

        let mut server = self.object(kind, &name, workload, spec);
        server["spec"]["template"] = template;
        server
    }

    fn ingress(&self, workload: &WorkloadSpec, port: &Name, ingress: &Ingress) -> Json {
        let name = workload.name.join(port.as_str());
        let backend = json!({ "service": { "name": workload.name, "port": { "name": port } } });
        let path = json!({ "path": ingress.path.as_deref().unwrap_or("/"), "pathType": "Prefix", "backend": backend });
        let secret =
            ingress.tls.as_ref().map(|tls| if tls == "true" { name.join("tls").to_string() } else { tls.clone() });
        let mut object = self.object(
            "Ingress",
            &name,
            workload,
            json!({
            "ingressClassName": ingress.class, "rules": [{ "host": ingress.host, "http": { "paths": [path] } }],
            "tls": secret.map(|secret| json!([{ "hosts": [ingress.host], "secretName": secret }])),
            }),
        );
        object["metadata"]["annotations"] = json!(ingress.annotations);
        object
    }

    /// The Job for one run, and as its route the CronJob, if it has a schedule.
    pub fn job(&self, spec: &JobSpec) -> Result<Made> {
        let workload = &spec.workload;
        let (template, contents) = self.template(workload, role::JOB, &json!({}), 0)?;
        let mut job = self.object("Job", &workload.name, workload, json!({ "backoffLimit": 0 }));
        job["spec"]["template"] = template;
        let schedule = spec.schedule.as_ref().map(|schedule| {
            // The controller adds 11 characters to make each Job's name.
            let mut cron = self.object(
                "CronJob",
                &workload.name.within(52),
                workload,
                json!({ "schedule": schedule, "concurrencyPolicy": "Forbid" }),
            );
            cron["spec"]["jobTemplate"] =
                json!({ "metadata": { "labels": job["metadata"]["labels"] }, "spec": job["spec"] });
            cron
        });
        let mut made = Made { contents, workload: job, routes: Vec::from_iter(schedule) };
        patch(made.routes.first_mut().unwrap_or(&mut made.workload), &part(&workload.main, "workload"));
        Ok(made)
    }
}

/// Refuses a `workload` patch that does not fit a service with a volume.
fn check_single_server(workload: &WorkloadSpec, server: &Json) -> Result<()> {
    let (own, name) = (part(&workload.main, "workload"), workload.name.as_str());
    let is_set = |key: &&str| !own[key].is_null() || !own["spec"][key].is_null();
    if let Some(key) = ["strategy", "updateStrategy", "progressDeadlineSeconds", "paused"].into_iter().find(is_set) {
        let message = format!("service {name:?} has a volume, so it takes no `{key}`");
        return Err(
            Error::refused(message).hint("remove that from its `kube.workload`; its old pod always stops first")
        );
    }
    if server["spec"]["replicas"].as_u64() > Some(1) {
        return Err(Error::refused(format!("service {name:?} has a volume, so it has one replica"))
            .hint("remove `replicas` from its `kube.workload`; two would write the same files"));
    }
    Ok(())
}

pub(crate) fn claim(owner: &Owner, spec: &VolumeSpec) -> Json {
    let mut claim = owner.object("PersistentVolumeClaim", spec.name.as_str(), &[]);
    claim["spec"] = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": quantity(spec.size.unwrap_or(DEFAULT_CLAIM)) } } });
    patch(&mut claim, &spec.options.as_ref().map(|block| reveal(block).value).unwrap_or_default());
    claim
}

fn quantity(bytes: u64) -> String {
    let unit = [("Gi", 30), ("Mi", 20)].into_iter().find(|(_, shift)| bytes.is_multiple_of(1 << shift));
    unit.map_or_else(|| bytes.to_string(), |(unit, shift)| format!("{}{unit}", bytes >> shift))
}

/// The object, and the name by which a pod mounts it.
pub(crate) fn runtime_config(owner: &Owner, workload: &Name, config: &RuntimeConfig) -> (Json, String) {
    let kind = if config.holds_secret { "Secret" } else { "ConfigMap" };
    let mut object =
        owner.object(kind, config.name.as_str(), &[(label::NAME, workload.as_str()), (label::ROLE, role::CONTENT)]);
    let files =
        config.files.iter().map(|(name, text)| (*name, text)).chain(config.vcs.iter().map(|text| (VCS_FILE, text)));
    object["data"] = files
        .map(|(name, text)| (name, if config.holds_secret { BASE64.encode(text.as_bytes()) } else { text.clone() }))
        .collect();
    (object, format!("{kind}/{}", config.name))
}
