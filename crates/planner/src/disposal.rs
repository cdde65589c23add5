//! Selects the ops of a run, and decides what becomes of recorded ops that are no longer wanted.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use shipway_schema::spec::{op_type, output};
use shipway_schema::{
    Blobs, DeleteData, Disposal, Op, OpId, OpOrder, PLAN_FORMAT, Plan, Presence, Problem, Record, Removal, Retention,
    Site, Span, State,
};

/// What a run is asked to do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Goal {
    /// Resources to make anew, as `resources.NAME`, if they cannot change as the stack asks.
    pub replace: Vec<String>,
    /// Declared ops that are neither carried out nor removed.
    pub held: BTreeSet<OpId>,
    /// Remove what runs, and deploy nothing.
    pub down: bool,
    /// Deploy only these entries, as `NAME` or `KIND.NAME`, and what they need.
    pub names: Vec<String>,
    /// Deploy and prune only these layers, by their type or their key. None means all.
    pub layers: Vec<String>,
    /// Remove nothing.
    pub keeps_all: bool,
    pub delete_data: DeleteData,
    /// The environment has `protect: true`.
    pub protect: bool,
}

impl Goal {
    /// Whether `op` stands for an entry that was named.
    pub fn names(&self, op: &OpId) -> bool {
        self.names.iter().any(|name| is_named(op, name))
    }

    fn deletes(&self, op: &OpId) -> bool {
        self.delete_data.covers(op)
    }

    pub fn has_layer_of(&self, op: &Op) -> bool {
        let (own, key) = (
            if op.site == Site::Infra { "infra" } else { "runtime" },
            op.provides.iter().find_map(|category| category.strip_prefix("layer/")),
        );
        self.layers.is_empty() || self.layers.iter().any(|layer| layer == own || Some(layer.as_str()) == key)
    }
}

fn is_named(op: &OpId, name: &str) -> bool {
    op.is_unit()
        && (op.entry() == name
            || op.entry().split_once('.').is_some_and(|(kind, bare)| bare == name && kind != "outputs"))
}

pub(crate) fn refusal(message: String) -> Problem {
    Problem::new(Span::default(), message)
}

/// Plans a run. `declared` are the stack's ops, in order; for `down` they only tell what is protected.
pub fn plan(declared: Vec<Op>, files: Blobs, state: &State, goal: &Goal) -> Result<Plan, Vec<Problem>> {
    let protected: HashSet<_> = declared.iter().filter(|op| op.protect).map(|op| op.id.clone()).collect();
    let declared = if goal.down { Vec::new() } else { declared };
    let wanted: HashSet<_> = declared.iter().map(|op| op.id.clone()).collect();
    refuse_shared_volumes(&declared, state)?;
    let identities: HashSet<_> = declared.iter().filter_map(|op| op.identity.clone()).collect();
    let mut ops = select(declared, goal)?;
    ops.retain(|op| !goal.held.contains(&op.id));
    let moved_here: HashSet<_> = ops.iter().filter_map(|op| op.identity.as_ref()).collect();
    let has_moved = |op: &Op| op.identity.as_ref().is_some_and(|identity| identities.contains(identity));
    let entries: HashSet<_> = ops.iter().map(|op| op.id.entry()).collect();
    let in_reach = |op: &Op| match &op.identity {
        Some(identity) if has_moved(op) => moved_here.contains(identity),
        _ if goal.keeps_all => false,
        _ if matches!(goal.delete_data, DeleteData::Only(_)) && goal.deletes(&op.id) => true,
        _ => goal.has_layer_of(op) && (goal.names.is_empty() || entries.contains(op.id.entry())),
    };

    let records: Vec<&Record> = state.records.values().map(AsRef::as_ref).collect();
    let gone: Vec<bool> =
        records.iter().map(|record| !wanted.contains(&record.op.id) && in_reach(&record.op)).collect();
    let is_let_go = |at: usize| has_moved(&records[at].op) || records[at].op.never_pruned;
    let holds_data = |at: usize| records[at].retention == Retention::Data && !is_let_go(at);
    let destroyed: HashSet<&OpId> = (0..records.len())
        .filter(|&at| gone[at] && holds_data(at))
        .map(|at| &records[at].op.id)
        .filter(|op| goal.deletes(op))
        .collect();
    check(&records, &wanted, &destroyed, &protected, goal)?;

    // Where the volumes under a database go too, starting its server only to drop it would be wasted.
    let emptied: HashSet<&str> =
        destroyed.iter().filter_map(|op| Some(op.as_str().rsplit_once("/volumes.")?.0)).collect();
    let goes_with_its_store = |op: &Op| op.stored_in.as_ref().is_some_and(|store| emptied.contains(store.as_str()));
    let order = OpOrder::of_recorded(&records.iter().map(|record| &record.op).collect::<Vec<_>>());
    let by_step = (0..records.len())
        .filter(|&at| !wanted.contains(&records[at].op.id) && holds_data(at) && records[at].op.deletes_by_step);
    let (deleted, kept): (Vec<_>, Vec<_>) = by_step.partition(|&at| destroyed.contains(&records[at].op.id));
    let remembered = order.with_ancestors(kept);
    let stepping = deleted.into_iter().filter(|&at| !goes_with_its_store(&records[at].op));
    let stepping: Vec<_> = stepping.collect();
    refuse_serverless(stepping.iter().map(|&at| &records[at].op), state)?;
    let revived = order.with_ancestors(stepping.into_iter().flat_map(|at| order.predecessors(at)));

    let (mut revivals, mut removals) = (Vec::new(), Vec::new());
    for at in order.sorted().into_iter().filter(|&at| gone[at] || revived[at] && !wanted.contains(&records[at].op.id)) {
        let Record { op, presence, retention, applied, .. } = records[at];
        let is_revived = revived[at] && applied.is_some();
        let is_in_target = *presence != Presence::Dormant || is_revived;
        let mut stores = op.needs.iter().filter(|need| need.name == output::INSTANCE).peekable();
        let has_worked_on_kept_data = *retention == Retention::Memory
            && goal.down
            && goal.delete_data != DeleteData::All
            && stores.peek().is_some()
            && stores.all(|store| !destroyed.contains(&store.op));
        let disposal = match (holds_data(at), remembered[at] || has_worked_on_kept_data, is_in_target) {
            _ if is_let_go(at) => Disposal::Forget,
            (true, ..) if !destroyed.contains(&op.id) => Disposal::Keep,
            (true, ..) if goes_with_its_store(op) => Disposal::Forget,
            (true, ..) | (false, false, true) => Disposal::Delete,
            (false, true, true) => Disposal::Retire,
            (false, true, false) => continue,
            (false, false, false) => Disposal::Forget,
        };
        revivals.extend(is_revived.then(|| op.clone()));
        removals.push(Removal { op: op.id.clone(), disposal });
    }
    removals.reverse();
    Ok(Plan {
        format: PLAN_FORMAT,
        deployment: state.deployment.clone(),
        base_revision: state.revision,
        ops,
        revivals,
        removals,
        undeclared: state.records.keys().filter(|op| !wanted.contains(*op)).cloned().collect(),
        files,
    })
}

/// A volume that is kept has its name in the target still, and another entry of that name would get its data.
fn refuse_shared_volumes(declared: &[Op], state: &State) -> Result<(), Vec<Problem>> {
    let is_volume = |op: &&Op| op.op_type == op_type::ENSURE_VOLUME;
    let recorded = state.records.values().map(|record| &record.op).filter(is_volume);
    let owners: HashMap<_, _> = recorded.map(|op| (op.spec["name"].as_str(), &op.id)).collect();
    let clashes = declared.iter().filter(is_volume).filter_map(|op| {
        let other = owners.get(&op.spec["name"].as_str()).filter(|other| ***other != op.id)?.entry();
        Some(
            refusal(format!("{} would get the kept data of {other}", op.id.entry()))
                .hint(format!("give it another name, or deploy without it and with --delete-data={other}")),
        )
    });
    Some(clashes.collect::<Vec<_>>()).filter(|clashes| !clashes.is_empty()).map_or(Ok(()), Err)
}

/// The server of a resource that was replaced has given up its name, so it cannot be started to delete one thing in it.
fn refuse_serverless<'a>(mut stepping: impl Iterator<Item = &'a Op>, state: &State) -> Result<(), Vec<Problem>> {
    let has =
        |store: &OpId, kind: &str| state.records.keys().any(|op| op.as_str().starts_with(&format!("{store}/{kind}.")));
    let stranded = stepping.find_map(|op| {
        Some((
            op.id.entry(),
            op.stored_in.as_ref().filter(|store| has(store, "volumes") && !has(store, "services"))?.entry(),
        ))
    });
    stranded.map_or(Ok(()), |(entry, store)| {
        Err(vec![
            refusal(format!("{entry} is stored in {store}, which no longer has a server"))
                .hint(format!("delete both: --delete-data={entry},{store}")),
        ])
    })
}

/// The named entries and what they need, or all where none is named.
fn select(ops: Vec<Op>, goal: &Goal) -> Result<Vec<Op>, Vec<Problem>> {
    if goal.names.is_empty() && goal.layers.is_empty() {
        return Ok(ops);
    }
    let unknown = goal.names.iter().filter(|name| !ops.iter().any(|op| is_named(&op.id, name))).map(|name| {
        let known = ops.iter().filter(|op| op.provides != ["images"]).filter_map(|op| op.id.entry().split_once('.'));
        let known: BTreeSet<_> = known.filter(|(kind, _)| *kind != "outputs").map(|(_, bare)| bare).collect();
        let problem = refusal(format!("the stack has nothing named {name:?}")).suggest(name, known);
        if goal.delete_data == DeleteData::All {
            problem.hint(format!("to delete its data, write --delete-data={name}, with an ="))
        } else {
            problem
        }
    });
    let keys: BTreeSet<_> = ops
        .iter()
        .flat_map(|op| &op.provides)
        .filter_map(|category| category.strip_prefix("layer/"))
        .chain(["runtime", "infra"])
        .collect();
    let layers = goal
        .layers
        .iter()
        .filter(|layer| !keys.contains(layer.as_str()))
        .map(|layer| refusal(format!("the stack has no layer {layer:?}")).suggest(layer, &keys));
    let unknown: Vec<_> = unknown.chain(layers).collect();
    if !unknown.is_empty() {
        return Err(unknown);
    }
    let named: HashSet<_> = ops.iter().filter(|op| goal.names(&op.id)).map(|op| op.id.entry()).collect();
    let order = OpOrder::of_needs(&ops.iter().collect::<Vec<_>>());
    let is_chosen = |op: &Op| goal.has_layer_of(op) && (goal.names.is_empty() || named.contains(op.id.entry()));
    let selected = order.with_ancestors((0..ops.len()).filter(|&at| is_chosen(&ops[at])));
    Ok(ops.iter().zip(selected).filter(|(_, selected)| *selected).map(|(op, _)| op.clone()).collect())
}

/// Refuses to delete data that is protected, that is not there to delete, or that kept data stands on.
fn check(
    records: &[&Record],
    wanted: &HashSet<OpId>,
    destroyed: &HashSet<&OpId>,
    protected: &HashSet<OpId>,
    goal: &Goal,
) -> Result<(), Vec<Problem>> {
    let mut problems = BTreeSet::new();
    let data = || records.iter().filter(|record| record.retention == Retention::Data).map(|record| &record.op);
    if let DeleteData::Only(entries) = &goal.delete_data {
        let parts = entries
            .iter()
            .filter_map(|entry| entry.split_once('/'))
            .filter(|(entry, _)| !entry.starts_with("manifests."));
        problems.extend(parts.map(|(entry, part)| {
            refusal(format!("{part} is a part of {entry}, and cannot be deleted alone")).hint(format!("name {entry}"))
        }));
        for entry in entries.iter().filter(|entry| !destroyed.iter().any(|op| op.is_within(entry))) {
            // Of manifests that are still declared, it allows an object that holds data to be replaced.
            if entry.starts_with("manifests.") && wanted.iter().any(|op| op.is_within(entry)) {
                continue;
            }
            problems.insert(if wanted.contains(entry.as_str()) {
                refusal(format!("{entry} is still in the stack, so its data stays"))
                    .hint("remove it from the file, or use `shipway down`")
            } else {
                let known: BTreeSet<_> = data().map(|op| op.id.entry()).collect();
                refusal(format!("the deployment has no data of {entry:?}"))
                    .hint("write it as KIND.NAME")
                    .suggest(entry, known)
            });
        }
    }
    let mut users: HashMap<&OpId, Vec<&OpId>> = HashMap::new();
    for record in records {
        record.op.needs.iter().for_each(|need| users.entry(&need.op).or_default().push(&record.op.id));
    }
    let staying: HashSet<_> = data().filter(|op| !destroyed.contains(&op.id)).map(|op| op.id.entry()).collect();
    for op in data().filter(|op| destroyed.contains(&op.id)) {
        let entry = op.id.entry();
        if goal.protect || op.protect || protected.contains(&op.id) {
            problems.insert(refusal(format!("{entry} is protected, so its data cannot be deleted")).hint(
                "deploy it without `protect: true` first. To delete other data, name it: --delete-data=KIND.NAME",
            ));
        }
        let kept_users = users.get(&op.id).into_iter().flatten().filter(|user| !wanted.contains(user.as_str()));
        for user in kept_users.map(|user| user.entry()).filter(|user| *user != entry && staying.contains(user)) {
            let problem = refusal(format!("the data of {user} is kept, and it stands on {entry}"));
            problems.insert(problem.hint(format!("delete both: --delete-data={entry},{user}")));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(problems.into_iter().collect()) }
}
