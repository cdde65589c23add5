//! `was` and `--replace`: both move records to another entry, and neither moves data.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound;

use serde_json::json;
use shipway_schema::stack::Stack;
use shipway_schema::{Detail, Json, Kind, Located, Name, Op, OpId, Problem};
use shipway_state::{Record, Retention, State, Update};

use crate::lowering::Lowering;

/// The state after the moves, and what to say of each entry that they touch.
pub struct Moved {
    pub state: State,
    pub told: BTreeMap<OpId, Detail>,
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
pub fn renames(stack: &Stack, package: Option<&Name>) -> BTreeMap<OpId, OpId> {
    renamed(stack)
        .map(|(kind, name, was)| (OpId::of_entry(package, kind, was), OpId::of_entry(package, kind, name)))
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
            renamed(stack).map(move |(kind, _, was)| (OpId::of_entry(package, kind, was), kind, was))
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

fn has(state: &State, entry: &OpId) -> bool {
    let from_here = state.records.range::<OpId, _>((Bound::Included(entry), Bound::Unbounded)).map(|(op, _)| op);
    // Other entries whose names start with this one's sort among its children.
    from_here.take_while(|op| op.as_str().starts_with(entry.as_str())).any(|op| op.is_within(entry.as_str()))
}

/// Gives `None` if nothing moves.
pub fn settle(
    state: &State,
    renames: &BTreeMap<OpId, OpId>,
    replace: &[String],
    declared: &[Op],
) -> Result<Option<Moved>, Vec<Problem>> {
    let mut moved = Moved { state: state.clone(), told: BTreeMap::new() };
    for (old, new) in renames.iter().filter(|(old, _)| has(state, old)) {
        if has(state, new) {
            let problem = Problem::unplaced(format!("{new} was {old}, but both have data"));
            return Err(vec![
                problem.hint(format!("remove `was` to keep both, or give {new} a name that has no data")),
            ]);
        }
        move_entry(&mut moved.state, old, new);
        moved.told.insert(new.clone(), Detail::RenamedFrom(old.bare_name().to_owned()));
    }
    let resources = || declared.iter().filter(|op| op.resource().is_some());
    if let Some(unknown) = replace.iter().find(|entry| resources().all(|op| op.id.entry() != *entry)) {
        let problem = Problem::unplaced(format!("the stack has no {unknown} to replace"));
        return Err(vec![problem.suggest(unknown, resources().map(|op| op.id.entry()))]);
    }
    // In their order, since replacing a resource changes the input of those that stand on it.
    for op in resources().filter(|op| replace.iter().any(|entry| op.id.is_within(entry))) {
        let recorded = moved.state.records.get(&op.id).and_then(|record| record.op.resource());
        if recorded.zip(op.resource()).is_some_and(|(old, new)| !old.can_become(new)) {
            let entry = op.id.entry_id();
            let mut candidates = (1..).map(|count| entry.sibling(&format!("{}-replaced-{count}", entry.bare_name())));
            let Some(kept) = candidates.find(|kept| !has(&moved.state, kept)) else { continue };
            move_entry(&mut moved.state, &entry, &kept);
            moved.told.insert(entry, Detail::ReplacesKeptAs(kept.to_string()));
        }
    }
    give_origins(&mut moved.state, declared);
    Ok((moved.state != *state).then_some(moved))
}

/// A new entry whose name another's data is stored under gets a fresh one to store its own under.
fn give_origins(state: &mut State, declared: &[Op]) {
    let with_data = declared.iter().filter(|op| matches!(op.id.kind(), Some(Kind::Volumes | Kind::Resources)));
    let entries: BTreeSet<_> = with_data.map(|op| op.id.entry_id()).collect();
    let mut origins = std::mem::take(&mut state.origins);
    origins.retain(|entry, _| has(state, entry) || entries.contains(entry));
    for entry in &entries {
        let is_taken = |id: &OpId| origins.iter().any(|(other, origin)| other.sibling(origin.as_str()) == *id);
        if !origins.contains_key(entry)
            && is_taken(entry)
            && let Ok(name) = entry.bare_name().parse::<Name>()
        {
            let is_free = |fresh: &Name| {
                let id = entry.sibling(fresh.as_str());
                !is_taken(&id) && !has(state, &id) && !entries.contains(&id)
            };
            let fresh = (2..).map(|count: u32| name.join(&count.to_string())).find(is_free);
            origins.extend(fresh.map(|fresh| (entry.clone(), fresh)));
        }
    }
    state.origins = origins;
}

/// What runs stays under its old ID, which the target knows it by, until it is replaced or pruned.
fn move_entry(state: &mut State, old: &OpId, new: &OpId) {
    let origin = state.origins.remove(old).or_else(|| old.bare_name().parse().ok());
    state.origins.extend(origin.map(|origin| (new.clone(), origin)));
    let moves = |record: &Record| record.retention == Retention::Data || record.op.resource().is_some();
    let lasting: Vec<_> = state.records.values().filter(|record| moves(record)).cloned().collect();
    for record in lasting {
        let mut json = json!(record);
        rename(&mut json, false, old, new);
        let Ok(mut renamed) = serde_json::from_value::<Record>(json) else { continue };
        if renamed.op.id != record.op.id {
            let (was, is) = (format!(" {}", old.bare_name()), format!(" {}", new.bare_name()));
            renamed.op.description = record.op.description.replacen(&was, &is, 1);
            state.apply(Update::Forget(record.op.id.clone()));
        }
        state.apply(Update::Record(renamed.into()));
    }
}

fn rename(value: &mut Json, is_id: bool, old: &OpId, new: &OpId) {
    match value {
        Json::String(text) if is_id => {
            if let Some(moved) = OpId::from(text.as_str()).moved(old, new) {
                *text = moved.to_string();
            }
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
