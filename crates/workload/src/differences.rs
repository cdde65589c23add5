//! How a service or job differs from its last success, in the stack file's words.

use shipway_exec::{Detail, Difference};

pub fn describe(all: &[Difference]) -> Vec<Detail> {
    let mut details: Vec<_> = all.iter().filter_map(|difference| describe_one(difference, all)).collect();
    details.dedup();
    details
}

fn describe_one(difference: &Difference, all: &[Difference]) -> Option<Detail> {
    let path: Vec<_> = difference.path.iter().map(String::as_str).collect();
    let text = match (path.as_slice(), difference.texts()) {
        (["config"], _) => return Some(Detail::ConfigChanged),
        (["image", "reference"], Some((old, new))) => image_change(old, new),
        (["image", "id"], _) if all.iter().any(|other| other.path == ["image", "reference"]) => return None,
        (["image", "id"], _) => "the image's tag means another image".to_owned(),
        (["files" | "texts" | "volumes", path], _) => format!("mount {path} {}", difference.verb()),
        (["files" | "texts" | "volumes", path, ..], _) => format!("mount {path} changed"),
        (["temporary", ..], _) => "temporary mounts changed".to_owned(),
        ([key @ ("command" | "entrypoint" | "ready" | "live" | "init" | "sidecars"), _, ..], _) => {
            format!("{key} changed")
        }
        (["stop_timeout_ms"], _) => "stopTimeout changed".to_owned(),
        (["options", key, ..], _) => format!("{key} changed"),
        (["instances", resource], Some(_)) => format!("{resource} was made anew"),
        (["instances", ..], None) => return None,
        _ => difference.to_string(),
    };
    Some(Detail::Text(text))
}

/// By the least that tells the two apart: their names, their tags or their digests.
fn image_change(old: &str, new: &str) -> String {
    let (old, old_digest) = old.split_once("@sha256:").unwrap_or((old, ""));
    let (new, new_digest) = new.split_once("@sha256:").unwrap_or((new, ""));
    match (old.rsplit_once(':'), new.rsplit_once(':')) {
        _ if old == new => format!("image {old_digest:.12} → {new_digest:.12}"),
        (Some((name, old)), Some((same, new))) if name == same => format!("image {old} → {new}"),
        _ => format!("image {old} → {new}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shipway_exec::Json;

    use super::*;

    fn told(before: Json, after: Json) -> String {
        Detail::join(&describe(&Difference::between(&before, &after)), "; ")
    }

    fn image(reference: &str, id: &str) -> Json {
        json!({ "image": { "reference": reference, "id": id } })
    }

    #[test]
    fn an_image_is_told_by_the_least_that_differs() {
        assert_eq!(told(image("web:1", "a"), image("web:2", "b")), "image 1 → 2");
        assert_eq!(told(image("web:1", "a"), image("api:1", "b")), "image web:1 → api:1");
        assert_eq!(told(image("web:1@sha256:aa", "a"), image("web:1@sha256:bb", "b")), "image aa → bb");
        assert_eq!(told(image("web:1", "a"), image("web:1", "b")), "the image's tag means another image");
    }

    #[test]
    fn a_mount_is_told_once_and_without_its_content() {
        let mount = |text: &str| json!({ "volumes": { "/data": { "name": text, "instance": text } } });
        assert_eq!(told(mount("a"), mount("b")), "mount /data changed");
        assert_eq!(told(json!({}), json!({ "texts": { "/key": { "$hidden": "x" } } })), "mount /key added");
    }

    #[test]
    fn a_resource_counts_when_it_was_made_anew_and_not_when_it_is_first_used() {
        let uses = |instance: &str| json!({ "instances": { "db": instance } });
        assert_eq!(told(uses("a"), uses("b")), "db was made anew");
        assert_eq!(told(json!({}), uses("a")), "");
    }
}
