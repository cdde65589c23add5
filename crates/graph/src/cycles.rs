//! Finds short cycles to report.

use std::collections::{HashMap, VecDeque};

use petgraph::Direction::Outgoing;
use petgraph::graph::{DiGraph, NodeIndex};

/// Nodes that wait for each other: each waits for the next, and the last for the first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cycle(pub Vec<usize>);

/// One cycle from each strongly connected component. It lists only the first `nodes` of the graph, and no category.
pub(crate) fn find(graph: &DiGraph<(), ()>, nodes: usize) -> Vec<Cycle> {
    // Kosaraju's is the one that petgraph runs without recursion, which a long chain would overflow.
    let components = petgraph::algo::kosaraju_scc(graph);
    let mut component_of = vec![0; graph.node_count()];
    for (number, component) in components.iter().enumerate() {
        for node in component {
            component_of[node.index()] = number;
        }
    }
    let mut cycles = Vec::new();
    for start in components.iter().filter_map(|component| component.iter().min()) {
        if let Some(path) = shortest_cycle(graph, *start, &component_of) {
            cycles.push(Cycle(path.into_iter().map(NodeIndex::index).filter(|&node| node < nodes).collect()));
        }
    }
    cycles.sort_by(|one, other| one.0.cmp(&other.0));
    cycles
}

/// Searches breadth-first from `start`, within its component, for a way back to it.
fn shortest_cycle(graph: &DiGraph<(), ()>, start: NodeIndex, component_of: &[usize]) -> Option<Vec<NodeIndex>> {
    let mut waits_for = HashMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(node) = queue.pop_front() {
        for later in graph.neighbors_directed(node, Outgoing) {
            if later == start {
                let mut path = vec![start];
                let mut step = node;
                while step != start {
                    path.push(step);
                    step = waits_for[&step];
                }
                return Some(path);
            }
            if component_of[later.index()] == component_of[start.index()] && !waits_for.contains_key(&later) {
                waits_for.insert(later, node);
                queue.push_back(later);
            }
        }
    }
    None
}
