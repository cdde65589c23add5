//! Pairs a map's keys with their values, and expands its merge keys.

use std::collections::HashSet;
use std::rc::Rc;

use shipway_schema::{Located, Problem};

use crate::node::{Entry, Node, Value};

enum Candidate {
    Written(Entry),
    /// It comes from a `<<`, and counts only if nothing else has its key.
    Merged(Entry),
}

/// `children` are keys and values in turn. A key that is written wins over a merged one, and an earlier merge over a
/// later one.
pub(crate) fn entries(children: Vec<Node>, problems: &mut Vec<Problem>) -> Vec<Entry> {
    let mut keys = HashSet::new();
    let mut candidates = Vec::with_capacity(children.len() / 2);
    let mut children = children.into_iter();
    while let Some(key) = children.next()
        && let Some(mut value) = children.next()
    {
        // A problem with a value that is left out needs something to point at.
        if value.span.bytes().is_empty() {
            value.span = key.span;
        }
        let Value::Scalar { text, bare } = key.value else {
            let problem = Problem::new(key.span, format!("a key must be text, but this is {}", key.kind()));
            problems.push(problem.hint("put quotes around it"));
            continue;
        };
        if bare && &*text == "<<" {
            candidates.extend(merged_entries(&value, problems).into_iter().map(Candidate::Merged));
        } else if keys.insert(Rc::clone(&text)) {
            candidates.push(Candidate::Written((Located { value: text, span: key.span }, value)));
        } else {
            let problem = Problem::new(key.span, format!("the key {text:?} is written twice"));
            problems.push(problem.label("second time").hint("remove one, or join the two"));
        }
    }

    let mut entries = Vec::with_capacity(candidates.len());
    for candidate in candidates {
        match candidate {
            Candidate::Written(entry) => entries.push(entry),
            Candidate::Merged((key, value)) => {
                if keys.insert(Rc::clone(&key.value)) {
                    entries.push((key, value));
                }
            }
        }
    }
    entries
}

/// The entries of the map, or of the list of maps, that a `<<` has as its value.
fn merged_entries(value: &Node, problems: &mut Vec<Problem>) -> Vec<Entry> {
    let maps = match &value.value {
        Value::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    let mut entries = Vec::new();
    for map in maps {
        if let Value::Map(of_map) = &map.value {
            entries.extend_from_slice(of_map);
        } else {
            let problem = Problem::new(map.span, format!("<< merges maps, but this is {}", map.kind()));
            problems.push(problem.hint("write <<: *anchor, or <<: [*one, *two]"));
        }
    }
    entries
}
