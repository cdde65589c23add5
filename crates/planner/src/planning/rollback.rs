//! The ops of a rollback: an earlier revision's services and objects, over today's data.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shipway_schema::{Kind, Op, OpId, OpOrder, Problem, Section};
use shipway_state::{Command, Retention, State};

pub struct Rollback {
    pub revision: u64,
    /// The ops to declare.
    pub ops: Vec<Op>,
    /// Those of them that stay as they are deployed.
    pub held: BTreeSet<OpId>,
}

/// By default it goes to the last revision that differs from what is deployed.
pub fn rollback(state: &State, revision: Option<u64>) -> Result<Rollback, Vec<Problem>> {
    let earlier = EarlierRevision::choose(state, revision)?;
    let mut ops = RollbackOps::holding_data_and_jobs(state);
    ops.restore(&earlier)?;
    ops.hold_images_and_network();
    Ok(Rollback { revision: earlier.number, ops: ops.sorted(), held: ops.held })
}

struct EarlierRevision {
    number: u64,
    ops: Vec<Op>,
}

impl EarlierRevision {
    fn choose(state: &State, asked: Option<u64>) -> Result<Self, Vec<Problem>> {
        if let Some(number) = asked.or_else(|| last_different_revision(state))
            && deployable_revisions(state).any(|deployable| deployable == number)
            && let Some(ops) = state.ops_of(number)
        {
            return Ok(Self { number, ops });
        }
        let message = match asked {
            Some(number) => format!("revision {number} is not one that can be deployed again"),
            None => "there is no earlier revision that differs from what is deployed".into(),
        };
        Err(vec![Problem::unplaced(message).hint("`shipway history` lists those that are kept")])
    }
}

/// The newest first.
fn deployable_revisions(state: &State) -> impl Iterator<Item = u64> {
    let revisions = state.history.revisions.iter().rev();
    revisions.filter(|revision| revision.command != Command::Down).map(|revision| revision.number)
}

/// The newest revision whose ops are not those that are deployed. A repair makes a revision of the same ones.
fn last_different_revision(state: &State) -> Option<u64> {
    let mut revisions = deployable_revisions(state);
    if state.is_ahead_of_its_revision() {
        return revisions.next();
    }
    let ops_of = |number| -> Option<Vec<Op>> {
        Some(state.ops_of(number)?.into_iter().map(|op| with_todays_protection(op, state)).collect())
    };
    let deployed = ops_of(state.revision);
    revisions.find(|number| ops_of(*number) != deployed)
}

/// The ops of a rollback, while they are gathered.
struct RollbackOps<'a> {
    state: &'a State,
    ops: BTreeMap<OpId, Op>,
    held: BTreeSet<OpId>,
}

impl<'a> RollbackOps<'a> {
    fn holding_data_and_jobs(state: &'a State) -> Self {
        let mut ops = Self { state, ops: BTreeMap::new(), held: BTreeSet::new() };
        for record in state.live() {
            if is_left_alone(&record.op, state) {
                ops.hold(&record.op);
            }
        }
        ops
    }

    fn hold(&mut self, op: &Op) {
        self.held.insert(op.id.clone());
        self.ops.insert(op.id.clone(), op.clone());
    }

    /// Adds the revision's services and objects, and brings back the kept data that they need.
    fn restore(&mut self, revision: &EarlierRevision) -> Result<(), Vec<Problem>> {
        let number = revision.number;
        let mut pending = Vec::new();
        let mut only_if_needed = Vec::new();
        for op in revision.ops.iter().filter(|op| !self.held.contains(&op.id)) {
            if is_left_alone(op, self.state) {
                only_if_needed.push(op);
            } else {
                pending.push(op);
            }
        }
        let superseded: Vec<_> = revision.ops.iter().filter(|op| self.stands_for_other_data(op)).collect();

        while let Some(op) = pending.pop() {
            if self.ops.insert(op.id.clone(), op.clone()).is_some() {
                continue;
            }
            if let Some(data) = superseded.iter().find(|data| op.needs.iter().any(|need| need.op == data.id)) {
                let entry = data.id.entry();
                let message = format!("revision {number} needs {entry}, and that name stands for other data now");
                let hint = "deploy a stack file that names the data by its new name";
                return Err(vec![Problem::unplaced(message).hint(hint)]);
            }
            for entry in op.needs.iter().map(|need| need.op.entry()) {
                if self.held.contains(entry) || entry == op.id.entry() {
                    continue;
                }
                let parts: Vec<_> = only_if_needed.iter().copied().filter(|part| part.id.entry() == entry).collect();
                if parts.iter().any(|part| self.is_deleted_data(part)) {
                    let message = format!("revision {number} needs {entry}, which was deleted or renamed since");
                    return Err(vec![Problem::unplaced(message).hint("deploy that revision's stack file instead")]);
                }
                pending.extend(parts);
            }
        }
        Ok(())
    }

    /// Whether the ID of an earlier op is recorded today with other data than it had then.
    fn stands_for_other_data(&self, earlier: &Op) -> bool {
        let Some(stored_then) = stored_as(earlier) else { return false };
        self.state.records.get(&earlier.id).is_some_and(|today| stored_as(&today.op) != Some(stored_then))
    }

    fn is_deleted_data(&self, earlier: &Op) -> bool {
        let is_data = earlier.volume().is_some()
            || earlier.is_generated_secret()
            || earlier.resource().is_some_and(|resource| resource.has_ensure_step());
        is_data && !self.state.records.contains_key(&earlier.id)
    }

    /// Holds the images and the network that the held ops stand on, where the revision does not have them.
    fn hold_images_and_network(&mut self) {
        let mut needed = HashSet::new();
        for op in self.held.iter().map(|id| &self.ops[id]) {
            needed.extend(op.needs.iter().map(|need| need.op.clone()));
            needed.extend(op.after.iter().map(|after| after.category.as_op()));
        }
        for op in self.state.live().map(|record| &record.op) {
            let is_image_or_network = op.is_image() || op.id.section() == Section::Network;
            if is_image_or_network && needed.contains(&op.id) && !self.ops.contains_key(&op.id) {
                self.hold(op);
            }
        }
    }

    fn sorted(&self) -> Vec<Op> {
        let ops: Vec<_> = self.ops.values().collect();
        let positions = OpOrder::of_recorded(&ops).sorted().into_iter();
        positions.map(|position| with_todays_protection(ops[position].clone(), self.state)).collect()
    }
}

/// Whether a rollback leaves the op as it is now.
fn is_left_alone(op: &Op, state: &State) -> bool {
    let is_job = op.object().is_some_and(|object| object.is_job());
    let holds_data = state.records.get(&op.id).is_some_and(|record| record.retention == Retention::Data);
    is_job || holds_data || matches!(op.id.kind(), Some(Kind::Resources | Kind::Volumes | Kind::Secrets | Kind::Jobs))
}

/// Going back neither lifts `protect` nor brings it back.
fn with_todays_protection(op: Op, state: &State) -> Op {
    match state.records.get(&op.id) {
        Some(today) => Op { protect: today.op.protect, holds_data: today.op.holds_data, ..op },
        None => op,
    }
}

/// What the data of a volume or a resource is stored under.
fn stored_as(op: &Op) -> Option<&str> {
    op.volume().and_then(|volume| volume.name()).or_else(|| op.resource()?.id())
}
