//! Decides which delete steps run, and what they work through.
//!
//! A step that drops a database needs the database's server. So that server is started for the run that drops it, and
//! until then its record is remembered.

use std::collections::HashSet;

use shipway_schema::{Kind, Op, OpId, Problem};
use shipway_state::State;

use super::departure::{DataDeletions, Departure};
use super::record_order::RecordOrder;

pub(super) struct DeleteSteps<'a> {
    emptied_stores: EmptiedStores,
    /// What the steps of this run wait for.
    needed_now: HashSet<&'a OpId>,
    /// The kept data that a step would delete, and what that step would wait for.
    needed_later: HashSet<&'a OpId>,
}

/// When the delete step of an undeclared op runs.
enum Timing {
    Now,
    /// Its data is kept.
    Later,
    /// Its data goes with the volumes of its store, so starting a server to delete it would be wasted.
    Never,
}

impl<'a> DeleteSteps<'a> {
    pub fn plan(
        departure: &Departure<'a>,
        deletions: &DataDeletions<'_>,
        order: &RecordOrder<'a>,
    ) -> Result<Self, Vec<Problem>> {
        let emptied_stores = EmptiedStores::find(departure, deletions);
        let mut now = Vec::new();
        let mut later = Vec::new();
        for op in departure.with_data().filter(|op| op.deletes_by_step && departure.is_undeclared(&op.id)) {
            match timing(op, deletions, &emptied_stores) {
                Timing::Now => {
                    require_server(op, departure.state)?;
                    now.push(&op.id);
                }
                Timing::Later => later.push(&op.id),
                Timing::Never => {}
            }
        }
        Ok(Self { emptied_stores, needed_now: order.ancestors(&now), needed_later: order.with_ancestors(&later) })
    }

    pub fn needs_now(&self, op: &OpId) -> bool {
        self.needed_now.contains(op)
    }

    pub fn needs_later(&self, op: &OpId) -> bool {
        self.needed_later.contains(op)
    }

    pub fn goes_with_its_store(&self, op: &Op) -> bool {
        self.emptied_stores.hold(op)
    }
}

fn timing(op: &Op, deletions: &DataDeletions<'_>, emptied_stores: &EmptiedStores) -> Timing {
    if !deletions.ops.contains(&op.id) {
        Timing::Later
    } else if emptied_stores.hold(op) {
        Timing::Never
    } else {
        Timing::Now
    }
}

/// The resources that lose a volume in this run, or have lost one in a run that then failed at something else.
struct EmptiedStores(HashSet<OpId>);

impl EmptiedStores {
    fn find(departure: &Departure<'_>, deletions: &DataDeletions<'_>) -> Self {
        let needed = departure.records().flat_map(|record| &record.op.needs).map(|need| &need.op);
        let already_gone = needed.filter(|op| !departure.state.records.contains_key(*op));
        let gone = deletions.ops.iter().copied().chain(already_gone);
        Self(gone.filter(|op| op.own_kind() == Some(Kind::Volumes)).filter_map(OpId::parent).collect())
    }

    fn hold(&self, op: &Op) -> bool {
        op.stored_in.as_ref().is_some_and(|store| self.0.contains(store))
    }
}

/// The server of a resource that was replaced has given up its name, so it cannot be started to delete one thing in it.
fn require_server(op: &Op, state: &State) -> Result<(), Vec<Problem>> {
    let Some(store) = &op.stored_in else { return Ok(()) };
    let has_part =
        |kind| state.records.keys().any(|part| part.own_kind() == Some(kind) && part.parent().as_ref() == Some(store));
    if !has_part(Kind::Volumes) || has_part(Kind::Services) {
        return Ok(());
    }
    let entry = op.id.entry();
    let store = store.entry();
    let problem = Problem::unplaced(format!("{entry} is stored in {store}, which no longer has a server"));
    Err(vec![problem.hint(format!("keep both, or delete both: --delete-data={entry},{store}"))])
}
