//! The order among ops.

use shipway_graph::{Builder, Order};

use crate::{Category, Op, Stage, Tie};

/// The order of a list of ops. Each op is two nodes, one for each [`Stage`].
#[derive(Debug, Clone)]
pub struct OpOrder(pub Order);

impl OpOrder {
    /// Orders `ops`, or gives cycles as the positions of their ops. What is not among `ops` blocks nothing.
    pub fn new(ops: &[&Op]) -> Result<Self, Vec<Vec<usize>>> {
        Self::without(ops, &[], Tie::Wait)
    }

    /// Orders ops by what they need alone.
    pub fn of_needs(ops: &[&Op]) -> Self {
        Self::without(ops, &[], Tie::Need).unwrap_or_else(|_| Self::of_recorded(ops))
    }

    /// Orders recorded ops. They may come from different revisions, which may disagree: a cycle is cut, not refused.
    pub fn of_recorded(ops: &[&Op]) -> Self {
        let mut unordered = Vec::new();
        loop {
            match Self::without(ops, &unordered, Tie::Order) {
                Ok(order) => return order,
                Err(cycles) => unordered.extend(cycles.iter().filter_map(|cycle| cycle.first())),
            }
        }
    }

    fn without(ops: &[&Op], unordered: &[usize], loosest: Tie) -> Result<Self, Vec<Vec<usize>>> {
        let mut builder = Builder::new(ops.len() * 2);
        for (index, op) in ops.iter().enumerate() {
            let start = Self::node(index, Stage::Applied);
            builder.follows(Self::node(index, Stage::Ready), start);
            for category in op.provides.iter().map(Category::as_str).chain([op.id.as_str()]) {
                for stage in [Stage::Applied, Stage::Ready] {
                    builder.provides(Self::node(index, stage), (category, stage));
                }
            }
            if !unordered.contains(&index) {
                for after in op.after.iter().filter(|after| after.tie <= loosest) {
                    let held = if after.tie == Tie::Wait { Self::node(index, Stage::Ready) } else { start };
                    builder.after(held, (after.category.as_str(), after.stage));
                }
                op.needs.iter().for_each(|need| builder.after(start, (need.op.as_str(), Stage::Ready)));
            }
        }
        builder.build().map(Self).map_err(|cycles| {
            let starts = |nodes: Vec<usize>| nodes.into_iter().filter(|node| node % 2 == 0).map(|node| node / 2);
            cycles.into_iter().map(|cycle| starts(cycle.0).collect()).collect()
        })
    }

    pub fn node(op: usize, stage: Stage) -> usize {
        op * 2 + usize::from(stage == Stage::Ready)
    }

    pub fn op(node: usize) -> (usize, Stage) {
        (node / 2, if node.is_multiple_of(2) { Stage::Applied } else { Stage::Ready })
    }

    /// The ops' positions, each after those that it waits for.
    pub fn sorted(&self) -> Vec<usize> {
        let nodes = self.0.sorted().into_iter().map(Self::op);
        nodes.filter(|(_, stage)| *stage == Stage::Applied).map(|(op, _)| op).collect()
    }

    /// The ops that `op` waits for directly.
    pub fn predecessors(&self, op: usize) -> Vec<usize> {
        let mut ops: Vec<_> = self.0.predecessors(Self::node(op, Stage::Applied)).iter().map(|node| node / 2).collect();
        ops.dedup();
        ops
    }

    /// Marks `ops` and all that they wait for.
    pub fn with_ancestors(&self, ops: impl IntoIterator<Item = usize>) -> Vec<bool> {
        Self::per_op(&self.0.with_ancestors(ops.into_iter().map(|op| Self::node(op, Stage::Applied))))
    }

    /// Marks `ops` and all that wait for them.
    pub fn with_descendants(&self, ops: impl IntoIterator<Item = usize>) -> Vec<bool> {
        Self::per_op(&self.0.with_descendants(ops.into_iter().map(|op| Self::node(op, Stage::Applied))))
    }

    fn per_op(nodes: &[bool]) -> Vec<bool> {
        nodes.iter().step_by(2).copied().collect()
    }
}
