//! Draws ops and their order, as Mermaid or DOT.

use std::collections::{BTreeSet, HashMap, HashSet};

use shipway_schema::Op;

use crate::terminal::plain;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Mermaid,
    Dot,
}

/// Nodes are numbered by their place in `labels`.
struct Graph<'a> {
    labels: Vec<&'a str>,
    edges: BTreeSet<(usize, usize)>,
}

impl<'a> Graph<'a> {
    fn of(ops: &'a [Op]) -> Self {
        let mut labels: Vec<&str> = ops.iter().map(|op| op.description.as_str()).collect();
        let mut nodes: HashMap<&str, usize> = ops.iter().enumerate().map(|(at, op)| (op.id.as_str(), at)).collect();
        // A category is a node of its own, so that edges do not multiply.
        let provided: HashSet<_> = ops.iter().flat_map(|op| &op.provides).collect();
        let awaited = ops.iter().flat_map(|op| &op.after).map(|after| &after.category);
        for category in awaited.filter(|category| provided.contains(category)) {
            nodes.entry(category.as_str()).or_insert_with(|| {
                labels.push(category.as_str());
                labels.len() - 1
            });
        }

        let mut edges = BTreeSet::new();
        for (at, op) in ops.iter().enumerate() {
            let categories = op.after.iter().map(|after| after.category.as_str());
            let earlier = categories.chain(op.needs.iter().map(|need| need.op.as_str()));
            edges.extend(earlier.filter_map(|name| Some((*nodes.get(name)?, at))));
            edges.extend(op.provides.iter().filter_map(|category| Some((at, *nodes.get(category.as_str())?))));
        }
        Self { labels, edges }
    }

    fn mermaid(&self) -> Vec<String> {
        let escape = |c: char| {
            if c.is_alphanumeric() || " .:/-_()".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
        };
        let mut lines = vec!["flowchart LR".to_owned()];
        for (at, label) in self.labels.iter().enumerate() {
            lines.push(format!("  n{at}[\"{}\"]", plain(label).chars().map(escape).collect::<String>()));
        }
        lines.extend(self.edges.iter().map(|(from, to)| format!("  n{from} --> n{to}")));
        lines
    }

    fn dot(&self) -> Vec<String> {
        let mut lines = vec!["digraph shipway {\n  rankdir=LR;\n  node [shape=box];".to_owned()];
        for (at, label) in self.labels.iter().enumerate() {
            lines.push(format!("  n{at} [label=\"{}\"];", plain(label).replace('\\', "\\\\").replace('"', "\\\"")));
        }
        lines.extend(self.edges.iter().map(|(from, to)| format!("  n{from} -> n{to};")));
        lines.push("}".to_owned());
        lines
    }
}

pub(crate) fn draw(ops: &[Op], format: Format) -> String {
    let graph = Graph::of(ops);
    let lines = match format {
        Format::Mermaid => graph.mermaid(),
        Format::Dot => graph.dot(),
    };
    lines.join("\n")
}
