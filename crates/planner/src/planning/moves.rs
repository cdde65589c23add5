//! `was` and `--replace`: both move records to another entry, and neither moves data.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::{Detail, Json, Op, OpId, Problem};
use shipway_state::{Record, Retention, State, Update};

use super::origins::{self, is_recorded};

/// The keys of a record's JSON whose values are IDs of ops.
const ID_KEYS: [&str; 4] = ["id", "op", "category", "stored_in"];

/// The state after the moves, and what to say of each entry that they touch.
pub struct Moved {
    pub state: State,
    pub told: BTreeMap<OpId, Detail>,
}

/// Moves the records of the entries in `renames`, and sets aside those of the resources in `replace`. Gives `None` if
/// nothing moves.
pub fn settle(
    state: &State,
    renames: &BTreeMap<OpId, OpId>,
    replace: &[String],
    declared: &[Op],
) -> Result<Option<Moved>, Vec<Problem>> {
    let mut moved = Moved { state: state.clone(), told: BTreeMap::new() };
    for (old, new) in renames {
        if !is_recorded(state, old) {
            continue;
        }
        if is_recorded(state, new) {
            let problem = Problem::unplaced(format!("{new} was {old}, but both have data"));
            let hint = format!("remove `was` to keep both, or give {new} a name that has no data");
            return Err(vec![problem.hint(hint)]);
        }
        move_entry(&mut moved.state, old, new);
        moved.told.insert(new.clone(), Detail::RenamedFrom(old.bare_name().to_owned()));
    }
    set_aside_replaced(&mut moved, replace, declared)?;
    origins::update(&mut moved.state, declared);
    Ok((moved.state != *state).then_some(moved))
}

/// Keeps each resource in `replace` under another name, if it cannot become what is declared.
fn set_aside_replaced(moved: &mut Moved, replace: &[String], declared: &[Op]) -> Result<(), Vec<Problem>> {
    let resources = || declared.iter().filter(|op| op.resource().is_some());
    if let Some(unknown) = replace.iter().find(|entry| resources().all(|op| op.id.entry() != *entry)) {
        let problem = Problem::unplaced(format!("the stack has no {unknown} to replace"));
        return Err(vec![problem.suggest(unknown, resources().map(|op| op.id.entry()))]);
    }
    // They go in their order, since replacing a resource changes the input of those that stand on it.
    for op in resources() {
        let is_named = replace.iter().any(|entry| op.id.is_within(entry));
        if !is_named || !must_be_replaced(&moved.state, op) {
            continue;
        }
        let entry = op.id.entry_id();
        let mut candidates = (1..).map(|count| entry.sibling(&format!("{}-replaced-{count}", entry.bare_name())));
        let Some(kept) = candidates.find(|candidate| !is_recorded(&moved.state, candidate)) else { continue };
        move_entry(&mut moved.state, &entry, &kept);
        moved.told.insert(entry, Detail::ReplacesKeptAs(kept.to_string()));
    }
    Ok(())
}

fn must_be_replaced(state: &State, declared: &Op) -> bool {
    let recorded = state.records.get(&declared.id).and_then(|record| record.op.resource());
    recorded.zip(declared.resource()).is_some_and(|(old, new)| !old.can_become(new))
}

/// Moves the records of data and of resources. What runs stays under its old ID, which the target knows it by, until it
/// is replaced or pruned.
fn move_entry(state: &mut State, old: &OpId, new: &OpId) {
    origins::hand_over(state, old, new);
    let is_lasting = |record: &Record| record.retention == Retention::Data || record.op.resource().is_some();
    // The records of other entries are rewritten too, since they may refer to this one.
    let lasting: Vec<_> = state.records.values().filter(|record| is_lasting(record)).cloned().collect();
    for record in lasting {
        let mut json = json!(record);
        rename_within(&mut json, old, new);
        let Ok(mut renamed) = serde_json::from_value::<Record>(json) else { continue };
        if renamed.op.id != record.op.id {
            let old_word = format!(" {}", old.bare_name());
            let new_word = format!(" {}", new.bare_name());
            renamed.op.description = record.op.description.replacen(&old_word, &new_word, 1);
            state.apply(Update::Forget(record.op.id.clone()));
        }
        state.apply(Update::Record(renamed.into()));
    }
}

/// Renames the IDs anywhere inside `json`.
fn rename_within(json: &mut Json, old: &OpId, new: &OpId) {
    match json {
        Json::Array(items) => {
            for item in items {
                rename_within(item, old, new);
            }
        }
        Json::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Json::Object(bindings) if key == "bindings" => {
                        for bound in bindings.values_mut() {
                            rename_id(bound, old, new);
                        }
                    }
                    _ if ID_KEYS.contains(&key.as_str()) => rename_id(field, old, new),
                    _ => rename_within(field, old, new),
                }
            }
        }
        _ => {}
    }
}

/// Renames a value that is an ID if it is text. A record's own `op` is an object.
fn rename_id(json: &mut Json, old: &OpId, new: &OpId) {
    let Json::String(text) = json else { return rename_within(json, old, new) };
    if let Some(moved) = OpId::from(text.as_str()).moved(old, new) {
        *text = moved.to_string();
    }
}
