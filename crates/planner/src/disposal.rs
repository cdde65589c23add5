//! Decides what becomes of recorded ops that are no longer wanted. Whether their data may go is the policy's word.

use std::collections::{BTreeSet, HashMap, HashSet};

use shipway_policy::{Denial, Holding, Occasion, Policy};
use shipway_schema::spec::output;
use shipway_schema::{DeleteData, Disposal, Kind, Op, OpId, OpOrder, Problem, Removal};
use shipway_state::{Presence, Record, Retention, State};

use crate::operators;

/// The ops that leave a deployment in one run.
pub(crate) struct Departure<'a> {
    pub state: &'a State,
    pub policy: &'a Policy,
    pub is_down: bool,
    /// The declared ops.
    pub wanted: &'a HashSet<OpId>,
    /// Those of them whose executors may replace what holds data.
    pub replaceable: Vec<OpId>,
    /// The recorded ops that are not declared, and that this run reaches.
    pub leaving: HashSet<&'a OpId>,
    /// Recorded ops whose objects stay in the target, for another op or for none.
    pub let_go: HashSet<&'a OpId>,
}

impl<'a> Departure<'a> {
    /// Gives the ops that must run again for a while, and the removals in their order.
    pub fn plan(&self) -> Result<(Vec<Op>, Vec<Removal>), Vec<Problem>> {
        let records: Vec<&Record> = self.state.records.values().map(AsRef::as_ref).collect();
        let (destroyed, mut problems) = self.destroyed();
        let is_undeclared = |op: &OpId| !self.wanted.contains(op);
        let is_kept = |record: &Record| is_undeclared(&record.op.id) && !destroyed.contains(&record.op.id);
        let kept: Vec<_> = self.with_data().filter(|record| is_kept(record)).map(|record| &record.op).collect();
        let needed = operators::needed_by(&kept, &records, self.wanted);
        problems.extend(self.unmatched_names(&destroyed));
        problems.extend(self.stranded_data(&destroyed, &needed));
        if !problems.is_empty() {
            return Err(problems.into_iter().collect());
        }

        // Where the volumes under a database go too, starting its server only to drop it would be wasted.
        // They may be gone already, by a run that then failed at something else.
        let needs = records.iter().flat_map(|record| &record.op.needs).map(|need| &need.op);
        let gone = destroyed.iter().copied().chain(needs.filter(|op| !self.state.records.contains_key(*op)));
        let emptied: HashSet<_> =
            gone.filter(|op| op.own_kind() == Some(Kind::Volumes)).filter_map(OpId::parent).collect();
        let goes_with_its_store = |op: &Op| op.stored_in.as_ref().is_some_and(|store| emptied.contains(store));
        let order = OpOrder::of_recorded(&records.iter().map(|record| &record.op).collect::<Vec<_>>());
        let by_step = (0..records.len()).filter(|&at| {
            records[at].op.deletes_by_step && is_undeclared(&records[at].op.id) && self.has_data(records[at])
        });
        let (deleted_later, deleted_now): (Vec<_>, Vec<_>) = by_step.partition(|&at| is_kept(records[at]));
        let remembered = order.with_ancestors(deleted_later);
        let stepping: Vec<_> = deleted_now.into_iter().filter(|&at| !goes_with_its_store(&records[at].op)).collect();
        refuse_serverless(stepping.iter().map(|&at| &records[at].op), self.state)?;
        let revived = order.with_ancestors(stepping.into_iter().flat_map(|at| order.predecessors(at)));

        let (mut revivals, mut removals) = (Vec::new(), Vec::new());
        for at in order.sorted() {
            let (record, op) = (records[at], &records[at].op);
            if !(self.leaving.contains(&op.id) || revived[at] && is_undeclared(&op.id)) {
                continue;
            }
            let is_revived = revived[at] && record.applied.is_some();
            let is_in_target = record.presence != Presence::Dormant || is_revived;
            let (disposal, reason) = if self.let_go.contains(&op.id) {
                (Disposal::Forget, None)
            } else if destroyed.contains(&op.id) {
                (if goes_with_its_store(op) { Disposal::Forget } else { Disposal::Delete }, None)
            } else if record.retention == Retention::Data {
                (Disposal::Keep, None)
            } else {
                let is_remembered = remembered[at] || self.has_worked_on_kept_data(record, &destroyed);
                match (self.policy.holding(op), needed.get(&op.id).filter(|_| is_in_target)) {
                    (Some(Holding::Within(why)), _) => (Disposal::Keep, Some(why)),
                    (_, Some(user)) => (Disposal::Keep, Some(format!("{} needs it", user.description))),
                    (Some(Holding::Beside { what, .. }), _) => {
                        let disposal = if is_in_target { Disposal::Retire } else { Disposal::Keep };
                        (disposal, Some(format!("{what} stays")))
                    }
                    _ if is_remembered && is_in_target => (Disposal::Retire, None),
                    _ if is_remembered => continue,
                    _ if is_in_target => (Disposal::Delete, None),
                    _ => (Disposal::Forget, None),
                }
            };
            revivals.extend(is_revived.then(|| op.clone()));
            removals.push(Removal { op: op.id.clone(), disposal, reason });
        }
        removals.reverse();
        Ok((revivals, removals))
    }

    fn has_data(&self, record: &Record) -> bool {
        self.policy.has_data(record) && !self.let_go.contains(&record.op.id)
    }

    fn with_data(&self) -> impl Iterator<Item = &'a Record> {
        self.state.records.values().map(AsRef::as_ref).filter(|record| self.has_data(record))
    }

    /// The ops whose data the user asked to delete, and a refusal for each of them that is protected.
    fn destroyed(&self) -> (HashSet<&'a OpId>, BTreeSet<Problem>) {
        let (mut destroyed, mut problems) = (HashSet::new(), BTreeSet::new());
        for op in self.with_data().map(|record| &record.op.id).filter(|op| self.leaving.contains(op)) {
            match self.policy.permit(op, Occasion::Removal) {
                Ok(_) => {}
                Err(Denial::NotAsked) => continue,
                Err(Denial::Protected) => {
                    let problem =
                        Problem::unplaced(format!("{} is protected, so its data cannot be deleted", op.entry()));
                    problems.insert(problem.hint(
                        "deploy it without `protect: true` first. To delete other data, name it: --delete-data=KIND.NAME",
                    ));
                }
            }
            destroyed.insert(op);
        }
        (destroyed, problems)
    }

    /// Such a job must not run again when the deployment comes back.
    fn has_worked_on_kept_data(&self, record: &Record, destroyed: &HashSet<&OpId>) -> bool {
        let mut stores = record.op.needs.iter().filter(|need| need.name == output::INSTANCE).peekable();
        record.retention == Retention::Memory
            && self.is_down
            && *self.policy.asked() != DeleteData::All
            && stores.peek().is_some()
            && stores.all(|store| !destroyed.contains(&store.op))
    }

    /// Refuses names in `--delete-data` that have no data to delete.
    fn unmatched_names(&self, destroyed: &HashSet<&OpId>) -> Vec<Problem> {
        let DeleteData::Only(entries) = self.policy.asked() else { return Vec::new() };
        let unmatched = |entry: &String| {
            if !OpId::from(entry.as_str()).is_unit()
                && let Some((entry, part)) = entry.split_once('/')
            {
                let problem = Problem::unplaced(format!("{part} is a part of {entry}, and cannot be deleted alone"));
                return Some(problem.hint(format!("name {entry}")));
            }
            if destroyed.iter().copied().chain(&self.replaceable).any(|op| op.is_within(entry)) {
                return None;
            }
            if self.wanted.contains(entry.as_str()) {
                let problem = Problem::unplaced(format!("{entry} is still in the stack, so its data stays"));
                return Some(problem.hint("remove it from the file, or use `shipway down`"));
            }
            let known: BTreeSet<_> = self.with_data().map(|record| record.op.id.entry()).collect();
            let problem = Problem::unplaced(format!("the deployment has no data of {entry:?}"));
            Some(problem.hint("write it as KIND.NAME").suggest(entry, known))
        };
        entries.iter().filter_map(unmatched).collect()
    }

    /// Refuses to delete what kept data stands on. `needed` is what operators' kept objects need.
    fn stranded_data(&self, destroyed: &HashSet<&OpId>, needed: &HashMap<&OpId, &Op>) -> Vec<Problem> {
        let staying = self.with_data().map(|record| &record.op.id).filter(|op| !destroyed.contains(op));
        let staying: HashSet<_> = staying.map(OpId::entry).collect();
        let undeclared =
            self.state.records.values().map(|record| &record.op).filter(|op| !self.wanted.contains(&op.id));
        let by_outputs = undeclared
            .filter(|user| staying.contains(user.id.entry()))
            .flat_map(|user| user.needs.iter().map(|need| (&need.op, &user.id)))
            .filter(|(op, user)| op.entry() != user.entry());
        let by_operators = needed.iter().map(|(op, user)| (*op, &user.id));
        let stranded = by_outputs.chain(by_operators).filter(|(op, _)| destroyed.contains(op));
        let refuse = |(op, user): (&OpId, &OpId)| {
            let (entry, user) = (op.entry(), user.entry());
            Problem::unplaced(format!("the data of {user} is kept, and it stands on {entry}"))
                .hint(format!("keep both, or delete both: --delete-data={entry},{user}"))
        };
        stranded.map(refuse).collect()
    }
}

/// The server of a resource that was replaced has given up its name, so it cannot be started to delete one thing in it.
fn refuse_serverless<'a>(mut stepping: impl Iterator<Item = &'a Op>, state: &State) -> Result<(), Vec<Problem>> {
    let has = |store: &OpId, kind: Kind| {
        state.records.keys().any(|op| op.own_kind() == Some(kind) && op.parent().as_ref() == Some(store))
    };
    let stranded = stepping.find_map(|op| {
        Some((
            op.id.entry(),
            op.stored_in.as_ref().filter(|store| has(store, Kind::Volumes) && !has(store, Kind::Services))?.entry(),
        ))
    });
    stranded.map_or(Ok(()), |(entry, store)| {
        Err(vec![
            Problem::unplaced(format!("{entry} is stored in {store}, which no longer has a server"))
                .hint(format!("keep both, or delete both: --delete-data={entry},{store}")),
        ])
    })
}
