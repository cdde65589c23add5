//! Decides which recorded ops leave in this run, and whose data goes with them.

use std::collections::HashSet;

use shipway_policy::{Denial, Occasion, Policy};
use shipway_schema::{DeleteData, Goal, Kind, Op, OpId};
use shipway_state::{Record, State};

/// What the removals must know of all declared ops, also of those that the run leaves out.
pub(crate) struct Declared {
    ids: HashSet<OpId>,
    /// Those of the objects, as the target knows them.
    identities: HashSet<String>,
    /// The ops whose executors may replace what holds data.
    replaceable: Vec<OpId>,
}

impl Declared {
    pub fn of(ops: &[Op]) -> Self {
        let replaceable = ops.iter().filter(|op| op.object().is_some() || op.id.kind() == Some(Kind::Ops));
        Self {
            ids: ops.iter().map(|op| op.id.clone()).collect(),
            identities: ops.iter().filter_map(|op| op.identity.clone()).collect(),
            replaceable: replaceable.map(|op| op.id.clone()).collect(),
        }
    }
}

/// The ops that leave a deployment in one run.
pub(crate) struct Departure<'a> {
    pub state: &'a State,
    pub goal: &'a Goal,
    pub policy: &'a Policy,
    declared: Declared,
    /// The recorded ops that are not declared, and that this run reaches.
    leaving: HashSet<&'a OpId>,
    /// The recorded ops whose objects stay in the target, for another op or for none.
    released: HashSet<&'a OpId>,
}

/// The ops whose data the user asked to delete.
#[derive(Default)]
pub(super) struct DataDeletions<'a> {
    pub ops: HashSet<&'a OpId>,
    /// Those of them that are protected. If there is one, the run is refused.
    pub protected: Vec<&'a OpId>,
}

impl<'a> Departure<'a> {
    /// `selected` are the declared ops that this run carries out.
    pub fn new(state: &'a State, goal: &'a Goal, policy: &'a Policy, declared: Declared, selected: &[Op]) -> Self {
        let selected_identities: HashSet<_> = selected.iter().filter_map(|op| op.identity.as_ref()).collect();
        let selected_entries: HashSet<_> = selected.iter().map(|op| op.id.entry()).collect();
        let is_named_for_deletion =
            |op: &Op| matches!(policy.asked(), DeleteData::Only(_)) && policy.asked().covers(&op.id);
        let is_in_selection =
            |op: &Op| goal.has_layer_of(op) && (goal.names.is_empty() || selected_entries.contains(op.id.entry()));

        let mut leaving = HashSet::new();
        let mut released = HashSet::new();
        for op in state.records.values().map(|record| &record.op) {
            if declared.ids.contains(&op.id) {
                continue;
            }
            let taken_over = op.identity.as_ref().filter(|identity| declared.identities.contains(*identity));
            let is_reached = match taken_over {
                // Its object has moved to another op, so its record goes in the run that applies that one.
                Some(identity) => selected_identities.contains(identity),
                None => !goal.keeps_all && (is_named_for_deletion(op) || is_in_selection(op)),
            };
            if is_reached {
                leaving.insert(&op.id);
            }
            if taken_over.is_some() || op.never_pruned {
                released.insert(&op.id);
            }
        }
        Self { state, goal, policy, declared, leaving, released }
    }

    /// The recorded ops that are not declared, whether this run reaches them or not.
    pub fn undeclared(&self) -> impl Iterator<Item = &'a Op> {
        self.records().map(|record| &record.op).filter(|op| self.is_undeclared(&op.id))
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &'a Record> + use<'a> {
        self.state.records.values().map(AsRef::as_ref)
    }

    pub(super) fn is_undeclared(&self, op: &OpId) -> bool {
        !self.declared.ids.contains(op)
    }

    pub(super) fn is_leaving(&self, op: &OpId) -> bool {
        self.leaving.contains(op)
    }

    pub(super) fn is_released(&self, op: &OpId) -> bool {
        self.released.contains(op)
    }

    pub(super) fn replaceable(&self) -> &[OpId] {
        &self.declared.replaceable
    }

    /// The recorded ops that have data which is still theirs.
    pub(super) fn with_data(&self) -> impl Iterator<Item = &'a Op> {
        let has_data = |record: &&Record| self.policy.has_data(record) && !self.is_released(&record.op.id);
        self.records().filter(has_data).map(|record| &record.op)
    }

    /// Asks the policy about the data of each op that leaves.
    pub(super) fn data_deletions(&self) -> DataDeletions<'a> {
        let mut deletions = DataDeletions::default();
        for op in self.with_data().filter(|op| self.is_leaving(&op.id)) {
            match self.policy.permit(&op.id, Occasion::Removal) {
                Ok(_) => {}
                Err(Denial::NotAsked) => continue,
                Err(Denial::Protected) => deletions.protected.push(&op.id),
            }
            deletions.ops.insert(&op.id);
        }
        deletions
    }
}
