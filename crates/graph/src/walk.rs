//! Goes through the nodes as they become free to start.

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};

/// Tracks which nodes may start as others complete. A node that never completes holds back all that wait for it.
pub struct Walk<'a> {
    graph: &'a DiGraph<(), ()>,
    /// How many of the graph's nodes are the caller's. Those after them are categories.
    nodes: usize,
    /// For each node and category, how many it still waits for.
    waiting: Vec<usize>,
}

impl<'a> Walk<'a> {
    /// Gives the walk, and the nodes that wait for nothing.
    pub(crate) fn start(graph: &'a DiGraph<(), ()>, nodes: usize) -> (Self, Vec<usize>) {
        let waiting: Vec<_> =
            graph.node_indices().map(|node| graph.neighbors_directed(node, Incoming).count()).collect();
        let free = graph.node_indices().filter(|node| waiting[node.index()] == 0).collect();
        let mut walk = Self { graph, nodes, waiting };
        let first = walk.release(free);
        (walk, first)
    }

    /// Records that `node` is complete, and gives the nodes that now wait for nothing.
    pub fn complete(&mut self, node: usize) -> Vec<usize> {
        let mut freed = Vec::new();
        self.free_successors(NodeIndex::new(node), &mut freed);
        self.release(freed)
    }

    /// Adds to `freed` those that waited only for `node`.
    fn free_successors(&mut self, node: NodeIndex, freed: &mut Vec<NodeIndex>) {
        for later in self.graph.neighbors_directed(node, Outgoing) {
            self.waiting[later.index()] -= 1;
            if self.waiting[later.index()] == 0 {
                freed.push(later);
            }
        }
    }

    /// Gives the nodes among `freed`. Completes the categories among them on the spot, since no caller runs those.
    fn release(&mut self, mut freed: Vec<NodeIndex>) -> Vec<usize> {
        let mut nodes = Vec::new();
        while let Some(node) = freed.pop() {
            if node.index() < self.nodes {
                nodes.push(node.index());
            } else {
                self.free_successors(node, &mut freed);
            }
        }
        nodes.sort_unstable();
        nodes
    }
}
