//! Builds the graph.

use std::collections::HashMap;
use std::hash::Hash;

use petgraph::graph::{DiGraph, NodeIndex};

use crate::cycles::Cycle;
use crate::order::Order;

/// Collects what each node provides and comes after.
pub struct Builder<C> {
    graph: DiGraph<(), ()>,
    nodes: usize,
    categories: HashMap<C, NodeIndex>,
}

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

    /// Gives the order, or a shortest cycle from each group of nodes that wait for each other.
    pub fn build(self) -> Result<Order, Vec<Cycle>> {
        Order::new(self.graph, self.nodes)
    }
}
