//! Orders numbered nodes by the categories that they provide and come after.
//!
//! A category is a node of its own, so a thousand nodes after a thousand others take two thousand edges.
//!
//! ```
//! let mut builder = shipway_graph::Builder::new(2);
//! builder.after(0, "databases");
//! builder.provides(1, "databases");
//! assert_eq!(builder.build().unwrap().sorted(), [1, 0]);
//! ```

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};

/// Collects what each node provides and comes after.
pub struct Builder<C> {
    graph: DiGraph<(), ()>,
    nodes: usize,
    categories: HashMap<C, NodeIndex>,
}

/// Nodes that wait for each other: each waits for the next, and the last for the first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cycle(pub Vec<usize>);

impl<C: Hash + Eq> Builder<C> {
    /// Starts with the nodes `0..nodes`, in no order.
    pub fn new(nodes: usize) -> Self {
        let mut graph = DiGraph::with_capacity(nodes, nodes);
        for _ in 0..nodes {
            graph.add_node(());
        }
        Self { graph, nodes, categories: HashMap::new() }
    }

    /// `category` is not complete until `node` is.
    pub fn provides(&mut self, node: usize, category: C) {
        let category = self.category(category);
        self.graph.add_edge(NodeIndex::new(node), category, ());
    }

    /// `node` waits for `category`. A category that nothing provides blocks nothing.
    pub fn after(&mut self, node: usize, category: C) {
        let category = self.category(category);
        self.graph.add_edge(category, NodeIndex::new(node), ());
    }

    /// `node` waits for `earlier`.
    pub fn follows(&mut self, node: usize, earlier: usize) {
        self.graph.add_edge(NodeIndex::new(earlier), NodeIndex::new(node), ());
    }

    fn category(&mut self, category: C) -> NodeIndex {
        *self.categories.entry(category).or_insert_with(|| self.graph.add_node(()))
    }

    /// Gives the order, or a shortest cycle from each knot of nodes that wait for each other.
    pub fn build(self) -> Result<Order, Vec<Cycle>> {
        let order = Order { graph: self.graph, nodes: self.nodes };
        if order.sorted().len() == order.nodes { Ok(order) } else { Err(order.cycles()) }
    }
}

/// A partial order of nodes, free of cycles.
#[derive(Debug, Clone)]
pub struct Order {
    graph: DiGraph<(), ()>,
    nodes: usize,
}

impl Order {
    /// Starts a walk, and gives the nodes that wait for nothing.
    pub fn walk(&self) -> (Walk<'_>, Vec<usize>) {
        let waiting: Vec<usize> =
            self.graph.node_indices().map(|node| self.graph.neighbors_directed(node, Incoming).count()).collect();
        let free = self.graph.node_indices().filter(|node| waiting[node.index()] == 0).collect();
        let mut walk = Walk { order: self, waiting };
        let first = walk.release(free);
        (walk, first)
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
            if earlier.index() < self.nodes {
                found.push(earlier.index());
            } else {
                found.extend(self.graph.neighbors_directed(earlier, Incoming).map(NodeIndex::index));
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

    fn reach(&self, nodes: impl IntoIterator<Item = usize>, direction: petgraph::Direction) -> Vec<bool> {
        let mut marked = vec![false; self.graph.node_count()];
        let mut pending: Vec<_> = nodes.into_iter().map(NodeIndex::new).collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut marked[node.index()], true) {
                pending.extend(self.graph.neighbors_directed(node, direction));
            }
        }
        marked.truncate(self.nodes);
        marked
    }

    fn cycles(&self) -> Vec<Cycle> {
        // Kosaraju's is the one that petgraph runs without recursion, which a long chain would overflow.
        let knots = petgraph::algo::kosaraju_scc(&self.graph);
        let mut knot_of = vec![0; self.graph.node_count()];
        for (number, knot) in knots.iter().enumerate() {
            knot.iter().for_each(|node| knot_of[node.index()] = number);
        }
        let mut cycles: Vec<_> =
            knots.iter().filter_map(|knot| self.shortest_cycle(*knot.iter().min()?, &knot_of)).collect();
        cycles.sort_by(|a, b| a.0.cmp(&b.0));
        cycles
    }

    fn shortest_cycle(&self, start: NodeIndex, knot_of: &[usize]) -> Option<Cycle> {
        let mut waits_for = HashMap::new();
        let mut queue = VecDeque::from([start]);
        while let Some(node) = queue.pop_front() {
            for later in self.graph.neighbors_directed(node, Outgoing) {
                if later == start {
                    let back = std::iter::successors(Some(node), |node| waits_for.get(node).copied());
                    let path = std::iter::once(start).chain(back.take_while(|&node| node != start));
                    return Some(Cycle(path.map(NodeIndex::index).filter(|&node| node < self.nodes).collect()));
                }
                if knot_of[later.index()] == knot_of[start.index()] && !waits_for.contains_key(&later) {
                    waits_for.insert(later, node);
                    queue.push_back(later);
                }
            }
        }
        None
    }
}

/// Tracks which nodes may start as others complete. A node that never completes holds back all that wait for it.
pub struct Walk<'a> {
    order: &'a Order,
    waiting: Vec<usize>,
}

impl Walk<'_> {
    /// Records that `node` is complete, and gives the nodes that now wait for nothing.
    pub fn complete(&mut self, node: usize) -> Vec<usize> {
        let freed = self.free_successors(NodeIndex::new(node));
        self.release(freed)
    }

    fn free_successors(&mut self, node: NodeIndex) -> Vec<NodeIndex> {
        let successors = self.order.graph.neighbors_directed(node, Outgoing);
        successors
            .filter(|later| {
                self.waiting[later.index()] -= 1;
                self.waiting[later.index()] == 0
            })
            .collect()
    }

    /// Completes the categories among `freed` on the spot, since no caller runs those.
    fn release(&mut self, mut freed: Vec<NodeIndex>) -> Vec<usize> {
        let mut nodes = Vec::new();
        while let Some(node) = freed.pop() {
            if node.index() < self.order.nodes {
                nodes.push(node.index());
            } else {
                freed.extend(self.free_successors(node));
            }
        }
        nodes.sort_unstable();
        nodes
    }
}

#[cfg(test)]
mod tests;
