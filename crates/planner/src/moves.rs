//! `was` and `--replace`: both move records to another entry, and neither moves data.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound;

use serde_json::json;
use shipway_schema::spec::op_type;
use shipway_schema::stack::Stack;
use shipway_schema::{Json, Kind, Located, Name, Op, OpId, Problem, Record, Retention, State, Update};

use crate::entry_id;
use crate::goal::refusal;
use crate::lowering::Lowering;

/// The state after the moves, and what to say of each entry that they touch.
pub struct Moved {
    pub state: State,
    pub told: BTreeMap<String, String>,
}

fn renamed(stack: &Stack) -> impl Iterator<Item = (Kind, &Name, &Located<Name>)> {
    let volumes =
        stack.entries.volumes.iter().filter_map(|(name, volume)| Some((Kind::Volumes, name, volume.was.as_ref()?)));
    volumes.chain(
        stack
            .entries
            .resources
            .iter()
            .filter_map(|(name, resource)| Some((Kind::Resources, name, resource.was.as_ref()?))),
    )
}

/// Each entry that has a `was`, by its earlier ID.
pub fn renames(stack: &Stack, package: Option<&Name>) -> BTreeMap<String, String> {
    renamed(stack)
        .map(|(kind, name, was)| (entry_id(package, kind, was).to_string(), entry_id(package, kind, name).to_string()))
        .collect()
}

impl Lowering<'_> {
    pub fn check_renames(&mut self) {
        let mut seen = HashSet::new();
        let packages = self
            .inputs
            .packages
            .all
            .iter()
            .filter_map(|package| Some((Some(&package.resolution.name), package.stack.as_ref()?)));
        let all = packages.chain([(None, self.inputs.stack)]).flat_map(|(package, stack)| {
            renamed(stack).map(move |(kind, _, was)| (entry_id(package, kind, was), kind, was))
        });
        for (earlier, kind, was) in all {
            if self.ops.contains_key(&earlier) || !seen.insert(earlier) {
                let problem =
                    Problem::new(was.span, format!("another {} is, or was, {:?}", kind.singular(), was.as_str()));
                self.out.problems.push(problem.hint("deploy the rename first, and remove `was` before the name is used again. A default input is declared by what needs it"));
            }
        }
    }
}

fn has(state: &State, entry: &str) -> bool {
    state
        .records
        .range::<str, _>((Bound::Included(entry), Bound::Unbounded))
        .take_while(|(op, _)| op.as_str().starts_with(entry))
        .any(|(op, _)| op.is_within(entry))
}

fn bare(entry: &str) -> &str {
    entry.rsplit('.').next().unwrap_or(entry)
}

/// Gives `None` if nothing moves.
pub fn settle(
    state: &State,
    renames: &BTreeMap<String, String>,
    replace: &[String],
    declared: &[Op],
) -> Result<Option<Moved>, Vec<Problem>> {
    let mut moved = Moved { state: state.clone(), told: BTreeMap::new() };
    for (old, new) in renames.iter().filter(|(old, _)| has(state, old)) {
        if has(state, new) {
            return Err(vec![
                refusal(format!("{new} was {old}, but both have data"))
                    .hint(format!("remove `was` to keep both, or give {new} a name that has no data")),
            ]);
        }
        move_entry(&mut moved.state, old, new);
        moved.told.insert(new.clone(), format!("renamed from {}, with its data", bare(old)));
    }
    let resources = || declared.iter().filter(|op| op.op_type == op_type::INVOKE_PROVIDER);
    if let Some(unknown) = replace.iter().find(|entry| resources().all(|op| op.id.entry() != *entry)) {
        return Err(vec![
            refusal(format!("the stack has no {unknown} to replace"))
                .suggest(unknown, resources().map(|op| op.id.entry())),
        ]);
    }
    // In their order, since replacing a resource changes the input of those that stand on it.
    for op in resources().filter(|op| replace.iter().any(|entry| op.id.is_within(entry))) {
        let differs = |record: &Record| {
            ["provider", "bindings", "immutable"].iter().any(|key| record.op.spec[key] != op.spec[key])
        };
        if moved.state.records.get(&op.id).is_some_and(|record| differs(record)) {
            let entry = op.id.entry();
            let kept = (1..)
                .map(|count| format!("{entry}-replaced-{count}"))
                .find(|kept| !has(&moved.state, kept))
                .unwrap_or_default();
            move_entry(&mut moved.state, entry, &kept);
            moved.told.insert(entry.to_owned(), format!("replaces the old one, whose data is kept as {kept}"));
        }
    }
    give_origins(&mut moved.state, declared);
    Ok((moved.state != *state).then_some(moved))
}

/// A new entry whose name another's data is stored under gets a fresh one to store its own under.
fn give_origins(state: &mut State, declared: &[Op]) {
    let entries: BTreeSet<_> = declared
        .iter()
        .map(|op| op.id.entry())
        .filter(|entry| entry.starts_with("volumes.") || entry.starts_with("resources."))
        .collect();
    let gone: Vec<_> =
        state.origins.keys().filter(|entry| !has(state, entry) && !entries.contains(entry.as_str())).cloned().collect();
    gone.iter().for_each(|entry| drop(state.origins.remove(entry)));
    for entry in &entries {
        let kind = entry.rsplit_once('.').map_or(*entry, |(kind, _)| kind);
        let is_taken = |name: &str| {
            state.origins.iter().any(|(other, origin)| {
                other.rsplit_once('.').is_some_and(|(of, _)| of == kind) && origin.as_str() == name
            })
        };
        if !state.origins.contains_key(*entry)
            && is_taken(bare(entry))
            && let Ok(name) = bare(entry).parse::<Name>()
        {
            let is_free = |fresh: &Name| {
                !is_taken(fresh.as_str())
                    && !has(state, &format!("{kind}.{fresh}"))
                    && !entries.contains(format!("{kind}.{fresh}").as_str())
            };
            let fresh = (2..).map(|count: u32| name.join(&count.to_string())).find(is_free);
            state.origins.extend(fresh.map(|fresh| ((*entry).to_owned(), fresh)));
        }
    }
}

/// What runs stays under its old ID, which the target knows it by, until it is replaced or pruned.
fn move_entry(state: &mut State, old: &str, new: &str) {
    let origin = state.origins.remove(old).or_else(|| bare(old).parse().ok());
    state.origins.extend(origin.map(|origin| (new.to_owned(), origin)));
    let moves = |record: &Record| record.retention == Retention::Data || record.op.op_type == op_type::INVOKE_PROVIDER;
    let lasting: Vec<_> = state.records.values().filter(|record| moves(record)).cloned().collect();
    for record in lasting {
        let mut json = json!(record);
        rename(&mut json, false, old, new);
        let Ok(mut renamed) = serde_json::from_value::<Record>(json) else { continue };
        if renamed.op.id != record.op.id {
            renamed.op.description =
                record.op.description.replacen(&format!(" {}", bare(old)), &format!(" {}", bare(new)), 1);
            state.apply(Update::Forget(record.op.id.clone()));
        }
        state.apply(Update::Record(renamed.into()));
    }
}

fn rename(value: &mut Json, is_id: bool, old: &str, new: &str) {
    match value {
        Json::String(text) if is_id && OpId::from(text.as_str()).is_within(old) => {
            *text = format!("{new}{}", &text[old.len()..])
        }
        Json::Array(items) => items.iter_mut().for_each(|item| rename(item, false, old, new)),
        Json::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Json::Object(bindings) if key == "bindings" => {
                        bindings.values_mut().for_each(|to| rename(to, true, old, new))
                    }
                    _ => rename(field, ["id", "op", "category", "stored_in"].contains(&key.as_str()), old, new),
                }
            }
        }
        _ => {}
    }
}
