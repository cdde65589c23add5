//! Merges an override over the stack. Both are normalized.

use std::collections::HashMap;

use shipway_yaml::{Entry, Node, Value};

use crate::grammar::{Record, Shape};

pub(crate) fn merge(shape: &Shape, base: Option<&Node>, over: &Node) -> Node {
    let Value::Map(changes) = &over.value else { return over.clone() };
    let base = base.filter(|base| matches!(base.value, Value::Map(_)));
    let mut entries: Vec<Option<Entry>> = match (shape, base) {
        (_, None) => Vec::new(),
        (Shape::Record(record), Some(base)) => {
            base.entries().iter().filter(|(key, _)| survives(record, key, base, over)).cloned().map(Some).collect()
        }
        (_, Some(base)) => base.entries().iter().cloned().map(Some).collect(),
    };
    let places: HashMap<_, _> =
        entries.iter().flatten().enumerate().map(|(at, (key, _))| (key.value.clone(), at)).collect();
    for (key, change) in changes.iter() {
        let shape = match shape {
            Shape::Record(record) => record.field(key).unwrap_or(&Shape::Any),
            Shape::Map(of) | Shape::Named(of) => of,
            _ => &Shape::Any,
        };
        match (places.get(&key.value), &change.value) {
            (Some(&at), Value::Null { written: true }) => entries[at] = None,
            (Some(_), Value::Null { written: false }) | (None, Value::Null { written: true }) => {}
            (Some(&at), _) => {
                entries[at] = entries[at].take().map(|(key, old)| (key, merge(shape, Some(&old), change)))
            }
            (None, _) => entries.push(Some((key.clone(), merge(shape, None, change)))),
        }
    }
    Node::map(entries.into_iter().flatten(), base.unwrap_or(over).span)
}

/// Whether `key` of the base still stands once the override has made its choices.
fn survives(record: &Record, key: &str, base: &Node, over: &Node) -> bool {
    let chosen = record.either.iter().find(|key| over.get(key).is_some());
    let displaced = chosen.is_some_and(|chosen| record.whole || (record.either.contains(&key) && key != *chosen));
    let reset = record.resets.is_some_and(|(cause, effect)| {
        let is_set = over.entries().iter().any(|(key, _)| &***key == cause);
        key == effect && is_set && over.get(cause).and_then(Node::text) != base.get(cause).and_then(Node::text)
    });
    !displaced && !reset
}
