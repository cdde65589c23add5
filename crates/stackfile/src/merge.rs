//! Merges an override over the stack. Both are normalized.

use std::collections::HashMap;

use shipway_yaml::{Entry, Node, Value};

use crate::shape::{Choice, Record, Replaces, Reset, Shape};

/// Maps are merged key by key, and `null` deletes a key. Any other value replaces what the base has.
pub(crate) fn merge(shape: &Shape, base: Option<&Node>, over: &Node) -> Node {
    let Value::Map(changes) = &over.value else { return over.clone() };
    let base = base.filter(|base| matches!(base.value, Value::Map(_)));

    // A deleted entry leaves a gap, so that the positions of the others hold.
    let mut entries: Vec<Option<Entry>> = Vec::new();
    let mut positions = HashMap::new();
    if let Some(base) = base {
        for (key, value) in base.entries() {
            if matches!(shape, Shape::Record(record) if is_dropped(record, key, base, over)) {
                continue;
            }
            positions.insert(&*key.value, entries.len());
            entries.push(Some((key.clone(), value.clone())));
        }
    }
    for (key, change) in changes.iter() {
        let shape = shape.under(key);
        match (positions.get(&*key.value), &change.value) {
            (Some(&position), Value::Null { written: true }) => entries[position] = None,
            (Some(_), Value::Null { written: false }) | (None, Value::Null { written: true }) => {}
            (Some(&position), _) => {
                if let Some((_, value)) = &mut entries[position] {
                    *value = merge(shape, Some(value), change);
                }
            }
            (None, _) => entries.push(Some((key.clone(), merge(shape, None, change)))),
        }
    }
    Node::map(entries.into_iter().flatten(), base.unwrap_or(over).span)
}

/// Whether `key` of the base goes because of other keys that the override has.
fn is_dropped(record: &Record, key: &str, base: &Node, over: &Node) -> bool {
    record.choice.is_some_and(|choice| is_replaced(choice, key, over))
        || record.reset.is_some_and(|reset| is_reset(reset, key, base, over))
}

fn is_replaced(choice: Choice, key: &str, over: &Node) -> bool {
    let Some(chosen) = choice.keys.iter().find(|key| over.get(key).is_some()) else { return false };
    match choice.replaces {
        Replaces::TheWholeRecord => true,
        Replaces::TheOtherKeys => key != *chosen && choice.keys.contains(&key),
    }
}

fn is_reset(Reset { changed, dropped }: Reset, key: &str, base: &Node, over: &Node) -> bool {
    // `Node::get` would not see a `null`, which is a change too.
    let is_written = over.entries().iter().any(|(key, _)| &*key.value == changed);
    key == dropped && is_written && over.get(changed).and_then(Node::text) != base.get(changed).and_then(Node::text)
}
