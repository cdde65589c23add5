//! What a deployment has, by its state and by the target.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shipway_exec::{Error, Holding, Replica};
use shipway_schema::manifest::group_and_kind;
use shipway_schema::spec::{PortSpec, op_type, output};
use shipway_schema::{Deployment, Name, Output, Phase, Presence, Record, Retention, Site};

use crate::Deployed;

#[derive(Debug, Clone, Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub deployment: Deployment,
    pub site: String,
    /// 0 if no deploy has succeeded.
    pub revision: u64,
    pub entries: Vec<EntryStatus>,
}

#[derive(Debug, Clone, Serialize)]
pub struct EntryStatus {
    /// Such as `services.api`, or `resources.postgres/services.server`.
    pub id: String,
    pub kind: String,
    pub name: String,
    /// Of a service or job, that of its replicas. Else `ready`, `unfinished` or `kept`.
    pub state: String,
    pub detail: String,
    /// For each port's name, where this machine reaches it.
    pub published: BTreeMap<String, Vec<String>>,
    pub replicas: Vec<Replica>,
}

impl Deployed {
    pub async fn status(&self) -> Result<Status, Error> {
        let mut workloads: BTreeMap<_, _> =
            self.backend.workloads().await?.into_iter().map(|found| (found.name, found.replicas)).collect();
        let dormant = self.state.records.values().filter(|record| record.presence == Presence::Dormant);
        let holdings = self.backend.holdings(&dormant.map(AsRef::as_ref).collect::<Vec<_>>()).await?;
        let mut entries = Vec::new();
        for record in self.state.records.values() {
            let beside = match holdings.get(&record.op.id) {
                Some(Holding::Beside { what, .. }) => Some(what),
                _ => None,
            };
            let (kind, name) = record.op.description.split_once(' ').unwrap_or((&record.op.description, ""));
            let is_workload = self.workload_name(record).is_some();
            let is_shown = match record.presence {
                Presence::Dormant => beside.is_some(),
                _ if record.op.op_type == op_type::APPLY_OBJECT => true,
                _ if record.op.id.is_entry() => {
                    is_workload || record.retention == Retention::Data || kind == "resource" || kind == "op"
                }
                _ => {
                    is_workload
                        || (record.retention == Retention::Data
                            && !self.state.records.contains_key(record.op.id.entry()))
                }
            };
            if is_shown {
                let replicas = if is_workload {
                    workloads.remove(self.workload_name(record).unwrap_or_default()).unwrap_or_default()
                } else {
                    Vec::new()
                };
                let (state, detail) = match beside {
                    Some(what) => ("kept".to_owned(), what.clone()),
                    None if is_workload => workload_state(record, &replicas),
                    None => recorded_state(record),
                };
                let (id, published) = (record.op.id.to_string(), published(record, &replicas));
                entries.push(EntryStatus {
                    id,
                    kind: kind.to_owned(),
                    name: name.to_owned(),
                    state,
                    detail,
                    published,
                    replicas,
                });
            }
        }
        let rank = |entry: &EntryStatus| {
            ["service", "job", "resource", "volume"].iter().position(|kind| *kind == entry.kind).unwrap_or(9)
        };
        entries.sort_by(|one, other| (rank(one), &one.name).cmp(&(rank(other), &other.name)));
        Ok(Status {
            deployment: self.state.deployment.clone(),
            site: self.backend.describe(),
            revision: self.state.revision,
            entries,
        })
    }

    /// The stack's outputs as of the last deploy, and each resource's as `resources.NAME.OUTPUT`.
    pub fn outputs(&self) -> (BTreeMap<String, Output>, BTreeMap<String, Output>) {
        let (mut own, mut of_resources) = (BTreeMap::new(), BTreeMap::new());
        for (id, record) in self.state.records.iter().filter(|(id, _)| id.is_entry()) {
            let outputs = record
                .applied
                .iter()
                .flat_map(|applied| &applied.outputs)
                .filter(|(name, _)| *name != output::INSTANCE);
            if let Some(name) = id.as_str().strip_prefix("outputs.") {
                own.extend(outputs.map(|(_, output)| (name.to_owned(), output.clone())));
            } else if record.op.op_type == op_type::INVOKE_PROVIDER {
                of_resources.extend(outputs.map(|(name, output)| (format!("{id}.{name}"), output.clone())));
            } else if record.op.op_type == op_type::ENSURE_SECRET {
                of_resources.extend(outputs.map(|(_, output)| (id.to_string(), output.clone())));
            }
        }
        (own, of_resources)
    }

    /// Each port of each service, with their names.
    pub fn ports(&self) -> Vec<(&str, Name, PortSpec)> {
        let ports =
            self.state.records.values().filter(|record| record.presence == Presence::Live).filter_map(|record| {
                let containers =
                    record.op.spec["object"]["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
                let of_manifest = containers
                    .filter_map(|container| container["ports"].as_array())
                    .flatten()
                    .filter(|port| port["protocol"] != "UDP")
                    .filter_map(|port| {
                        let name = Name::closest(port["name"].as_str().unwrap_or("tcp"))?;
                        Some((
                            name,
                            PortSpec {
                                port: port["containerPort"].as_u64()?.try_into().ok()?,
                                protocol: Default::default(),
                                publish: None,
                                ingress: None,
                            },
                        ))
                    });
                let (workload, own) = (
                    self.workload_name(record)?,
                    BTreeMap::<Name, PortSpec>::deserialize(&record.op.spec["ports"]).unwrap_or_default(),
                );
                Some(own.into_iter().chain(of_manifest).map(move |(name, port)| (workload, name, port)))
            });
        ports.flatten().collect()
    }

    /// The names of the services and jobs.
    pub fn workload_names(&self) -> Vec<&str> {
        let workloads = self.state.records.values().filter(|record| record.presence == Presence::Live);
        workloads.filter_map(|record| self.workload_name(record)).collect()
    }

    /// Of a service, a job, or a workload among the manifests that is in the deployment's namespace.
    fn workload_name<'a>(&self, record: &'a Record) -> Option<&'a str> {
        let (spec, home) = (&record.op.spec, self.state.site.rsplit('/').next());
        match record.op.op_type.as_str() {
            op_type::ENSURE_SERVICE | op_type::RUN_JOB => spec["name"].as_str(),
            op_type::APPLY_OBJECT
                if record.op.site == Site::Main
                    && spec["namespace"].as_str() == home
                    && matches!(
                        group_and_kind(&spec["object"]),
                        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("batch", "Job")
                    ) =>
            {
                spec["object"]["metadata"]["name"].as_str()
            }
            _ => None,
        }
    }
}

fn recorded_state(record: &Record) -> (String, String) {
    let class = record.op.spec["class"].as_str().unwrap_or_default();
    let notes = [class, if record.op.protect { "protected" } else { "" }];
    let state = match record.presence {
        Presence::Kept => "kept",
        _ if record.phase() != Phase::Ready => "unfinished",
        _ if record.op.op_type == op_type::APPLY_OBJECT || record.op.id.as_str().starts_with("ops.") => "applied",
        _ => "ready",
    };
    (state.into(), notes.into_iter().filter(|note| !note.is_empty()).collect::<Vec<_>>().join(", "))
}

fn workload_state(record: &Record, replicas: &[Replica]) -> (String, String) {
    let (spec, is_job) =
        (&record.op.spec, record.op.op_type == op_type::RUN_JOB || record.op.spec["object"]["kind"] == "Job");
    let applied = record.applied.as_ref().map_or(spec, |applied| &applied.spec);
    let wanted = applied["replicas"].as_u64().or(applied["object"]["spec"]["replicas"].as_u64()).unwrap_or(1) as usize;
    let running = replicas.iter().filter(|replica| replica.state == "running").count();
    let (state, mut detail) = match replicas.iter().find(|replica| replica.state != "running").or(replicas.first()) {
        Some(_) if !is_job && running >= wanted.max(1) => ("running", format!("{running}/{}", wanted.max(running))),
        _ if !is_job && running > 0 => ("degraded", format!("{running}/{wanted}")),
        Some(replica) => (replica.state.as_str(), replica.detail.clone()),
        None if spec["manual"] == true => ("manual", String::new()),
        None if spec["schedule"].is_string() => ("scheduled", spec["schedule"].as_str().unwrap_or_default().to_owned()),
        None if is_job && record.phase() == Phase::Ready => ("completed", String::new()),
        None if wanted == 0 => ("stopped", "0/0".to_owned()),
        None => ("missing", String::new()),
    };
    if record.phase() != Phase::Ready && !is_job {
        detail += if detail.is_empty() { "its last deploy did not finish" } else { "; its last deploy did not finish" };
    }
    (state.into(), detail)
}

fn published(record: &Record, replicas: &[Replica]) -> BTreeMap<String, Vec<String>> {
    let ports = record.op.spec["ports"].as_object().into_iter().flatten().map(|(name, port)| {
        let number = port["port"].as_u64().unwrap_or_default() as u16;
        (
            name.clone(),
            replicas.iter().filter_map(|replica| replica.published.get(&number).cloned()).collect::<Vec<_>>(),
        )
    });
    ports.filter(|(_, addresses)| !addresses.is_empty()).collect()
}
