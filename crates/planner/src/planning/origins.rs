//! Keeps track of the names that entries' data is stored under. A renamed entry keeps its first name in the target.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use shipway_schema::{Kind, Name, Op, OpId};
use shipway_state::State;

/// Whether the state has a record of the entry, or of a part of it.
pub(super) fn is_recorded(state: &State, entry: &OpId) -> bool {
    let from_here = state.records.range::<OpId, _>((Bound::Included(entry), Bound::Unbounded)).map(|(op, _)| op);
    // Other entries whose names start with this one's sort among its children.
    from_here.take_while(|op| op.as_str().starts_with(entry.as_str())).any(|op| op.is_within(entry.as_str()))
}

/// Notes that the data of `new` is stored where that of `old` was.
pub(super) fn hand_over(state: &mut State, old: &OpId, new: &OpId) {
    let origin = state.origins.remove(old).or_else(|| old.bare_name().parse().ok());
    if let Some(origin) = origin {
        state.origins.insert(new.clone(), origin);
    }
}

/// Forgets the origins of entries that are gone. A new entry gets a fresh one if another's data is stored under
/// its name.
pub(super) fn update(state: &mut State, declared: &[Op]) {
    let with_data = declared.iter().filter(|op| matches!(op.id.kind(), Some(Kind::Volumes | Kind::Resources)));
    let entries: BTreeSet<_> = with_data.map(|op| op.id.entry_id()).collect();
    let mut origins = std::mem::take(&mut state.origins);
    origins.retain(|entry, _| is_recorded(state, entry) || entries.contains(entry));
    for entry in &entries {
        if origins.contains_key(entry) || !is_an_origin(&origins, entry) {
            continue;
        }
        let Ok(name) = entry.bare_name().parse::<Name>() else { continue };
        let is_free = |candidate: &Name| {
            let id = entry.sibling(candidate.as_str());
            !is_an_origin(&origins, &id) && !is_recorded(state, &id) && !entries.contains(&id)
        };
        let mut candidates = (2..).map(|count: u32| name.join(&count.to_string()));
        if let Some(fresh) = candidates.find(is_free) {
            origins.insert(entry.clone(), fresh);
        }
    }
    state.origins = origins;
}

/// Whether some entry's data is stored under `id`.
fn is_an_origin(origins: &BTreeMap<OpId, Name>, id: &OpId) -> bool {
    origins.iter().any(|(entry, origin)| entry.sibling(origin.as_str()) == *id)
}
