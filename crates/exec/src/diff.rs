//! What differs between two resolved specs, told without secrets.

use std::collections::BTreeSet;
use std::fmt;

use shipway_schema::{Json, Resolved, UNKNOWN};

/// One value that was added, removed or changed.
#[derive(Clone)]
pub struct Difference {
    pub path: Vec<String>,
    before: Option<Json>,
    after: Option<Json>,
}

impl Difference {
    /// The differences that are certain: a value that is not known yet makes none.
    pub fn between(before: &Json, after: &Json) -> Vec<Self> {
        let mut found = Vec::new();
        compare(&mut Vec::new(), Some(before), Some(after), &mut found);
        found
    }

    /// `added`, `removed` or `changed`.
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    /// The two values, where both are text that anyone may see.
    pub fn texts(&self) -> Option<(&str, &str)> {
        self.before.as_ref()?.as_str().zip(self.after.as_ref()?.as_str())
    }
}

/// Whether a resolved value holds secret text anywhere.
fn holds_secret(value: &Json) -> bool {
    Resolved::hidden(value).is_some()
        || match value {
            Json::Array(items) => items.iter().any(holds_secret),
            Json::Object(fields) => fields.values().any(holds_secret),
            _ => false,
        }
}

fn fields(value: Option<&Json>) -> Option<&serde_json::Map<String, Json>> {
    value.filter(|value| Resolved::hidden(value).is_none())?.as_object()
}

fn compare(path: &mut Vec<String>, before: Option<&Json>, after: Option<&Json>, found: &mut Vec<Difference>) {
    // Deep in a spec, what is not known may be an optional output that was absent and still will be.
    if before == after || after.is_some_and(|after| after == UNKNOWN && (before.is_some() || path.len() > 2)) {
        return;
    }
    let is_top = path.len() == 1;
    let mut descend = |step: String, before, after| {
        path.push(step);
        compare(path, before, after, found);
        path.pop();
    };
    let old = fields(before);
    let new = fields(after);
    // A spec leaves out its empty maps, so a top-level map that appears is told by its keys.
    let is_map = |fields: Option<_>, value: Option<_>| fields.is_some() || (value.is_none() && is_top);
    if is_map(old, before) && is_map(new, after) {
        let keys: BTreeSet<_> = old.into_iter().chain(new).flat_map(|fields| fields.keys()).collect();
        return keys
            .into_iter()
            .for_each(|key| descend(key.clone(), old.and_then(|old| old.get(key)), new.and_then(|new| new.get(key))));
    }
    if let Some((old, new)) =
        before.and_then(Json::as_array).zip(after.and_then(Json::as_array)).filter(|(old, new)| old.len() == new.len())
    {
        return old
            .iter()
            .zip(new)
            .enumerate()
            .for_each(|(index, (old, new))| descend(index.to_string(), Some(old), Some(new)));
    }
    found.push(Difference { path: path.clone(), before: before.cloned(), after: after.cloned() });
}

/// The alternate form joins the path with dots, as Kubernetes does.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |value: &Option<Json>| {
            Some(value.as_ref()?.to_string()).filter(|text| text.len() <= 60 && !text.contains("\\u0001"))
        };
        let path = self.path.join(if f.alternate() { "." } else { " " });
        match (short(&self.before), short(&self.after)) {
            _ if self.before.iter().chain(&self.after).any(holds_secret) => {
                write!(f, "{path} (secret) {}", self.verb())
            }
            (Some(before), Some(after)) => write!(f, "{path} {before} → {after}"),
            _ => write!(f, "{path} {}", self.verb()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn differences_name_their_place_and_hide_secrets() {
        let before =
            json!({ "env": { "A": "1", "KEY": { "$hidden": "old" }, "LATER": "x", "OLD": "x" }, "command": ["a"] });
        let after = json!({ "env": { "A": "2", "KEY": "new", "LATER": UNKNOWN }, "command": ["a", "b"], "ports": { "http": { "port": 1 } } });
        let told: Vec<_> = Difference::between(&before, &after).iter().map(ToString::to_string).collect();
        let expected = [
            r#"command ["a"] → ["a","b"]"#,
            r#"env A "1" → "2""#,
            "env KEY (secret) changed",
            "env OLD removed",
            "ports http added",
        ];
        assert_eq!(told, expected);
    }
}
