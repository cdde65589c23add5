//! Ops by their IDs, each with the place in a file that it comes from.

use std::collections::BTreeMap;

use shipway_schema::{Located, Op, OpId, Span};

#[derive(Default)]
pub(crate) struct OpSet(BTreeMap<OpId, Located<Op>>);

impl OpSet {
    /// Adds an op unless its ID is there already, as that of an image is when two containers run it.
    pub fn add(&mut self, mut op: Op, span: Span) {
        op.after.sort();
        op.after.dedup();
        op.files.sort();
        op.files.dedup();
        self.0.entry(op.id.clone()).or_insert(Located { value: op, span });
    }

    /// Adds all of `other`, whose ops replace those of the same ID.
    pub fn overwrite_with(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, id: &OpId) -> bool {
        self.0.contains_key(id)
    }

    pub fn get_mut(&mut self, id: &OpId) -> Option<&mut Op> {
        self.0.get_mut(id).map(|op| &mut op.value)
    }

    /// In the order of their IDs.
    pub fn iter(&self) -> impl Iterator<Item = &Op> {
        self.0.values().map(|op| &op.value)
    }

    /// In the order of their IDs.
    pub fn into_vec(self) -> Vec<Located<Op>> {
        self.0.into_values().collect()
    }
}
