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
