//! What `status` shows: one line for each entry that runs or holds data.

use std::collections::BTreeMap;

use serde::Serialize;
use shipway_engine::Deployed;
use shipway_exec::{Error, Holding, Replica};
use shipway_schema::{Deployment, Kind, Op, OpId};
use shipway_state::{Presence, Record, Retention, State};

use crate::condition::{self, Condition};
use crate::workloads::workload_name;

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
    pub id: OpId,
    pub kind: String,
    pub name: String,
    pub state: Condition,
    pub detail: String,
    /// For each port's name, where this machine reaches it.
    pub published: BTreeMap<String, Vec<String>>,
    pub replicas: Vec<Replica>,
}

pub async fn status(deployed: &Deployed) -> Result<Status, Error> {
    let state = &deployed.state;
    let found = deployed.backend.workloads().await?;
    let mut workloads: BTreeMap<_, _> = found.into_iter().map(|found| (found.name, found.replicas)).collect();
    let dormant: Vec<_> = state.all().filter(|record| record.presence == Presence::Dormant).collect();
    let holdings = deployed.backend.holdings(&dormant).await?;

    let mut entries = Vec::new();
    for record in state.all() {
        let op = &record.op;
        if record.presence == Presence::Dormant {
            if let Some(Holding::Beside { what, .. }) = holdings.get(&op.id) {
                entries.push(entry(op, (Condition::Kept, what.clone()), Vec::new()));
            }
        } else if let Some(name) = workload_name(op, state) {
            let replicas = workloads.remove(name).unwrap_or_default();
            entries.push(entry(op, condition::by_replicas(record, &replicas), replicas));
        } else if is_shown(record, state) {
            entries.push(entry(op, condition::by_record(record), Vec::new()));
        }
    }
    entries.sort_by_cached_key(|entry| (rank(&entry.id), entry.name.clone()));
    Ok(Status {
        deployment: state.deployment.clone(),
        site: deployed.backend.describe(),
        revision: state.revision,
        entries,
    })
}

/// Of what runs nothing. A resource's line stands for its parts, where it has one.
fn is_shown(record: &Record, state: &State) -> bool {
    let id = &record.op.id;
    let has_data = record.retention == Retention::Data;
    if record.op.object().is_some() {
        true
    } else if id.is_entry() {
        has_data || matches!(id.kind(), Some(Kind::Resources | Kind::Ops))
    } else {
        has_data && !state.records.contains_key(id.entry())
    }
}

fn rank(id: &OpId) -> usize {
    const FIRST: [Kind; 4] = [Kind::Services, Kind::Jobs, Kind::Resources, Kind::Volumes];
    FIRST.iter().position(|kind| id.own_kind() == Some(*kind)).unwrap_or(FIRST.len())
}

fn entry(op: &Op, (state, detail): (Condition, String), replicas: Vec<Replica>) -> EntryStatus {
    let (kind, name) = op.description.split_once(' ').unwrap_or((&op.description, ""));
    let published = published(op, &replicas);
    EntryStatus { id: op.id.clone(), kind: kind.to_owned(), name: name.to_owned(), state, detail, published, replicas }
}

fn published(op: &Op, replicas: &[Replica]) -> BTreeMap<String, Vec<String>> {
    let mut published = BTreeMap::new();
    for (name, port) in op.service().into_iter().flat_map(|service| service.ports()) {
        let addresses: Vec<_> =
            replicas.iter().filter_map(|replica| replica.published.get(&port.port)).cloned().collect();
        if !addresses.is_empty() {
            published.insert(name.to_string(), addresses);
        }
    }
    published
}
