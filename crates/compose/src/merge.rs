//! Merges a later file over an earlier one, or a service over the one that it extends. Both are in their long forms.

use std::collections::HashMap;

use shipway_schema::Json;

use crate::text;

/// What makes two items of a list the same one.
fn identity(key: &str, item: &Json) -> String {
    match key {
        "volumes" | "secrets" | "configs" => item["target"].to_string(),
        "ports" => ["host_ip", "published", "target", "protocol"].map(|key| text(&item[key])).join(" "),
        _ => item.to_string(),
    }
}

/// The tags that clear what earlier files said of a key. With the second, its own value stands.
pub(crate) const TAGS: [&str; 2] = ["!reset", "!override"];
/// Where a file's model lists the paths of the keys that have one.
pub(crate) const CLEARED: &str = "\0cleared";

/// Removes from `base`, which stands at `above` in the model, the keys that `file` clears.
pub(crate) fn clear(base: &mut Json, above: &str, file: &Json) {
    crate::items(&file[CLEARED])
        .iter()
        .filter_map(|path| text(path).strip_prefix(above))
        .for_each(|path| remove(base, path));
}

fn remove(base: &mut Json, path: &str) {
    let Some(map) = base.as_object_mut() else { return };
    // A label's name may have a slash in it, so the whole rest is tried first.
    if map.remove(path).is_none()
        && let Some((key, rest)) = path.split_once('/')
        && let Some(below) = map.get_mut(key)
    {
        remove(below, rest);
    }
}

pub(crate) fn merge(key: &str, base: &mut Json, over: &Json) {
    match (&mut *base, over) {
        (Json::Object(old), Json::Object(new)) => {
            for (name, value) in new {
                // A variable with no value means the shell's, where any other key with none says nothing.
                if !value.is_null() || ["environment", "args"].contains(&key) || !old.contains_key(name) {
                    merge(name, old.entry(name).or_insert(Json::Null), value);
                }
            }
        }
        (Json::Array(old), Json::Array(new)) if !["command", "entrypoint", "test"].contains(&key) => {
            let places: HashMap<_, _> = old.iter().enumerate().map(|(at, item)| (identity(key, item), at)).collect();
            for item in new {
                match places.get(&identity(key, item)) {
                    Some(&at) => old[at] = item.clone(),
                    None => old.push(item.clone()),
                }
            }
        }
        _ => *base = over.clone(),
    }
}
