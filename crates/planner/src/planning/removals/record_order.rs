//! The order among the recorded ops, asked by their IDs.

use std::collections::HashSet;

use shipway_schema::{OpId, OpOrder};
use shipway_state::{Record, State};

pub(super) struct RecordOrder<'a> {
    /// In the order of their IDs.
    records: Vec<&'a Record>,
    order: OpOrder,
}

impl<'a> RecordOrder<'a> {
    pub fn of(state: &'a State) -> Self {
        let records: Vec<&Record> = state.records.values().map(AsRef::as_ref).collect();
        let ops: Vec<_> = records.iter().map(|record| &record.op).collect();
        Self { order: OpOrder::of_recorded(&ops), records }
    }

    /// Each record after those that it waits for.
    pub fn sorted(&self) -> impl Iterator<Item = &'a Record> {
        self.order.sorted().into_iter().map(|position| self.records[position])
    }

    /// `ops`, and all that they wait for, directly or not.
    pub fn with_ancestors(&self, ops: &[&OpId]) -> HashSet<&'a OpId> {
        self.marked(self.order.with_ancestors(self.positions(ops)))
    }

    /// All that `ops` wait for, directly or not.
    pub fn ancestors(&self, ops: &[&OpId]) -> HashSet<&'a OpId> {
        let predecessors = self.positions(ops).flat_map(|position| self.order.predecessors(position));
        self.marked(self.order.with_ancestors(predecessors))
    }

    fn positions(&self, ops: &[&OpId]) -> impl Iterator<Item = usize> {
        ops.iter().filter_map(|id| self.records.binary_search_by(|record| record.op.id.cmp(id)).ok())
    }

    fn marked(&self, marks: Vec<bool>) -> HashSet<&'a OpId> {
        self.records.iter().zip(marks).filter(|(_, is_marked)| *is_marked).map(|(record, _)| &record.op.id).collect()
    }
}
