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

pub(crate) fn draw(ops: &[Op], format: Format) -> String {
    let mut labels: Vec<&str> = ops.iter().map(|op| op.description.as_str()).collect();
    let mut nodes: HashMap<&str, usize> = ops.iter().enumerate().map(|(at, op)| (op.id.as_str(), at)).collect();
    let provided: HashSet<_> = ops.iter().flat_map(|op| &op.provides).collect();
    let mut edges = BTreeSet::new();
    for (at, op) in ops.iter().enumerate() {
        // A category is a node of its own, so that edges do not multiply.
        for after in op.after.iter().filter(|after| provided.contains(&after.category)) {
            nodes.entry(&after.category).or_insert_with(|| {
                labels.push(&after.category);
                labels.len() - 1
            });
        }
        let earlier =
            op.after.iter().map(|after| after.category.as_str()).chain(op.needs.iter().map(|need| need.op.as_str()));
        edges.extend(earlier.filter_map(|name| Some((*nodes.get(name)?, at))));
    }
    for (at, op) in ops.iter().enumerate() {
        edges.extend(op.provides.iter().filter_map(|category| Some((at, *nodes.get(category.as_str())?))));
    }

    let node = |(at, label): (usize, &&str)| match format {
        Format::Mermaid => {
            let safe: String = plain(label)
                .chars()
                .map(|c| {
                    if c.is_alphanumeric() || " .:/-_()".contains(c) {
                        c.to_string()
                    } else {
                        format!("#{};", c as u32)
                    }
                })
                .collect();
            format!("  n{at}[\"{safe}\"]\n")
        }
        Format::Dot => format!("  n{at} [label=\"{}\"];\n", plain(label).replace('\\', "\\\\").replace('"', "\\\"")),
    };
    let (start, arrow, end, last) = match format {
        Format::Mermaid => ("flowchart LR\n", "-->", "", ""),
        Format::Dot => ("digraph shipway {\n  rankdir=LR;\n  node [shape=box];\n", "->", ";", "}"),
    };
    let edges = edges.iter().map(|(from, to)| format!("  n{from} {arrow} n{to}{end}\n"));
    format!("{start}{}{last}", labels.iter().enumerate().map(node).chain(edges).collect::<String>())
        .trim_end()
        .to_owned()
}
