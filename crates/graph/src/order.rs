//! What can be asked of a graph that has no cycle.

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::cycles::{self, Cycle};
use crate::walk::Walk;

/// A partial order of nodes, free of cycles.
#[derive(Debug, Clone)]
pub struct Order {
    /// An edge leads from what is waited for to what waits.
    graph: DiGraph<(), ()>,
    /// How many of the graph's nodes are the caller's. Those after them are categories.
    nodes: usize,
}

impl Order {
    pub(crate) fn new(graph: DiGraph<(), ()>, nodes: usize) -> Result<Self, Vec<Cycle>> {
        let order = Self { graph, nodes };
        // A walk never reaches the nodes of a cycle.
        if order.sorted().len() == nodes { Ok(order) } else { Err(cycles::find(&order.graph, nodes)) }
    }

    /// Starts a walk, and gives the nodes that wait for nothing.
    pub fn walk(&self) -> (Walk<'_>, Vec<usize>) {
        Walk::start(&self.graph, self.nodes)
    }

    /// All nodes, each after those that it waits for. The same input gives the same list.
    pub fn sorted(&self) -> Vec<usize> {
        let (mut walk, mut sorted) = self.walk();
        let mut next = 0;
        while let Some(&node) = sorted.get(next) {
            sorted.extend(walk.complete(node));
            next += 1;
        }
        sorted
    }

    /// The order in which to undo: each node waits for those that waited for it.
    pub fn reversed(mut self) -> Self {
        self.graph.reverse();
        self
    }

    /// The nodes that `node` waits for directly.
    pub fn predecessors(&self, node: usize) -> Vec<usize> {
        let mut found = Vec::new();
        for earlier in self.graph.neighbors_directed(NodeIndex::new(node), Incoming) {
            let is_category = earlier.index() >= self.nodes;
            if is_category {
                found.extend(self.graph.neighbors_directed(earlier, Incoming).map(NodeIndex::index));
            } else {
                found.push(earlier.index());
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Marks `nodes` and all that they wait for, directly or not.
    pub fn with_ancestors(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<bool> {
        self.reach(nodes, Incoming)
    }

    /// Marks `nodes` and all that wait for them, directly or not.
    pub fn with_descendants(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<bool> {
        self.reach(nodes, Outgoing)
    }

    fn reach(&self, nodes: impl IntoIterator<Item = usize>, direction: Direction) -> Vec<bool> {
        let mut marked = vec![false; self.graph.node_count()];
        let mut pending: Vec<_> = nodes.into_iter().map(NodeIndex::new).collect();
        while let Some(node) = pending.pop() {
            if !marked[node.index()] {
                marked[node.index()] = true;
                pending.extend(self.graph.neighbors_directed(node, direction));
            }
        }
        marked.truncate(self.nodes);
        marked
    }
}
