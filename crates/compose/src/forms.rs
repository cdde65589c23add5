//! Writes each of a service's keys in its long form, with its paths made absolute.

use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};

use serde_json::json;
use shipway_schema::Json;

use crate::{fields, items, text};

type Formed<T = Json> = Result<T, String>;

pub(crate) fn absolute(folder: &Path, written: &str) -> PathBuf {
    let path = Path::new(written)
        .strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or_else(|| folder.join(written), |(rest, home)| home.join(rest));
    path.components().fold(PathBuf::new(), |mut tidy, step| {
        if step == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(step);
        }
        tidy
    })
}

/// A list of `KEY=value` as a map. A key with no value gets null.
pub(crate) fn as_map(value: &Json, separators: &[char]) -> Formed {
    match value {
        Json::Array(list) if list.iter().all(Json::is_string) => Ok(list
            .iter()
            .map(|item| {
                let split = separators.iter().find_map(|separator| text(item).split_once(*separator));
                split.map_or((text(item), Json::Null), |(key, value)| (key, value.into()))
            })
            .collect()),
        Json::Object(map) if map.values().all(|value| !value.is_object()) => Ok(value.clone()),
        _ => Err("write a map of text, or a list of KEY=value".into()),
    }
}

pub(crate) fn as_list(value: &Json) -> Vec<Json> {
    if value.is_array() { items(value).to_vec() } else { vec![value.clone()] }
}

pub(crate) fn range(written: &str) -> Formed<RangeInclusive<u16>> {
    let (from, to) = written.split_once('-').unwrap_or((written, written));
    from.parse()
        .ok()
        .zip(to.parse().ok())
        .map(|(from, to)| from..=to)
        .filter(|range| !range.is_empty())
        .ok_or_else(|| format!("{written:?} is no port; write one such as 8080:80"))
}

fn ports(port: &Json) -> Formed<Vec<Json>> {
    let Json::String(written) = port else {
        range(text(&port["target"]))?;
        return Ok(vec![with(port, json!({ "protocol": "tcp" }))]);
    };
    let (addresses, protocol) = written.split_once('/').unwrap_or((written, "tcp"));
    let mut parts = addresses.rsplitn(3, ':');
    let (targets, published, host) = (
        range(parts.next().unwrap_or_default())?,
        parts.next().filter(|port| !port.is_empty()),
        parts.next().map(|host| host.trim_matches(['[', ']'])),
    );
    let outside = published.map(range).transpose()?;
    if targets.len() > 1 && outside.as_ref().is_some_and(|outside| outside.len() != targets.len()) {
        return Err(format!("the two ranges of {written:?} differ in length"));
    }
    let each = targets.clone().enumerate().map(|(at, target)| {
let published = if targets.len() == 1 { published.map(str::to_owned) } else { outside.clone().and_then(|mut outside| outside.nth(at)).map(|port| port.to_string()) };
json!({ "target": target.to_string(), "published": published, "host_ip": host, "protocol": protocol.to_lowercase() })
});
    Ok(each.collect())
}

/// `value`, a map, with those of `defaults` that it lacks.
fn with(value: &Json, defaults: Json) -> Json {
    fields(&defaults).chain(fields(value)).map(|(key, value)| (key, value.clone())).collect()
}

fn volume(volume: &Json, folder: &Path) -> Formed {
    let mut long = match text(volume).split(':').collect::<Vec<_>>()[..] {
        _ if volume.is_object() => with(volume, json!({ "type": "volume" })),
        [target] if !target.is_empty() => json!({ "type": "volume", "target": target }),
        [source, target, ref modes @ ..] if modes.len() < 2 && !source.is_empty() => {
            let (is_bind, has) = (source.starts_with(['.', '/', '~']), |mode| {
                modes.iter().any(|all| all.split(',').any(|one| one == mode))
            });
            let spread = ["shared", "rshared", "slave", "rslave", "private", "rprivate"];
            let usual = ["ro", "rw", "z", "Z", "nocopy", "cached", "delegated", "consistent"];
            if let Some(wrong) =
                modes.iter().flat_map(|all| all.split(',')).find(|mode| !usual.contains(mode) && !spread.contains(mode))
            {
                return Err(format!("there is no mode {wrong:?}; write ro or rw"));
            }
            let mut long = json!({ "type": if is_bind { "bind" } else { "volume" }, "source": source, "target": target, "read_only": has("ro").then_some("true") });
            long["bind"] = json!({ "selinux": (["z", "Z"].into_iter().find(|mode| has(*mode))), "propagation": (spread.into_iter().find(|mode| has(*mode))), "create_host_path": is_bind.then_some("true") });
            long["volume"] = json!({ "nocopy": has("nocopy").then_some("true") });
            long
        }
        _ => return Err("write SOURCE:TARGET, with :ro if it is read-only".into()),
    };
    if long["type"] == "bind" {
        long["source"] = json!(absolute(folder, text(&long["source"])).to_string_lossy());
    }
    long["target"] = json!(absolute(Path::new("/"), text(&long["target"])).to_string_lossy());
    Ok(long)
}

fn by_name(value: &Json, defaults: &Json) -> Json {
    let named = items(value)
        .iter()
        .map(|name| (text(name), &Json::Null))
        .chain(fields(value).map(|(name, settings)| (name.as_str(), settings)));
    named.map(|(name, settings)| (name, with(settings, defaults.clone()))).collect()
}

pub(crate) fn long_form(key: &str, value: &Json, folder: &Path) -> Formed {
    let path = |written: &Json| json!(absolute(folder, text(written)).to_string_lossy());
    let short = |value: &Json, key: &str| if value.is_object() { value.clone() } else { json!({ key: value }) };
    Ok(match key {
_ if value.is_null() => Json::Null,
"environment" | "labels" | "sysctls" | "annotations" => as_map(value, &['='])?,
"extra_hosts" => fields(&as_map(value, &['=', ':'])?).flat_map(|(host, to)| as_list(to).into_iter().map(move |to| format!("{host}={}", text(&to).trim_matches(['[', ']'])))).collect(),
"command" | "entrypoint" if value.is_string() => json!(shlex::split(&text(value).replace(" #", " \\#")).ok_or("this command has an open quote")?),
"dns" | "dns_search" | "tmpfs" => as_list(value).into(),
"env_file" => as_list(value).iter().map(|file| short(file, "path")).map(|file| with(&json!({ "path": path(&file["path"]) }), with(&file, json!({ "required": "true" })))).collect(),
"ports" | "volumes" | "secrets" | "configs" | "expose" | "profiles" | "links" if !value.is_array() => return Err("write a list".into()),
"ports" => items(value).iter().map(ports).collect::<Formed<Vec<_>>>()?.concat().into(),
"volumes" => items(value).iter().map(|one| volume(one, folder)).collect::<Formed>()?,
"secrets" | "configs" => items(value).iter().map(|one| short(one, "source")).map(|one| with(&one, json!({ "target": format!("{}/{}", if key == "secrets" { "/run/secrets" } else { "" }, text(&one["source"])) }))).collect(),
"depends_on" | "networks" if value.is_string() => return Err("write a list or a map".into()),
"depends_on" => by_name(value, &json!({ "condition": "service_started", "required": "true" })),
"networks" => by_name(value, &json!({})),
"extends" => short(value, "service"),
"build" => {
let mut build = short(value, "context");
if build["context"].is_string() && !text(&build["context"]).contains("://") { build["context"] = path(&build["context"]); }
if !build["args"].is_null() { build["args"] = as_map(&build["args"], &['='])?; }
build
}
"healthcheck" if value["test"].is_string() => with(&json!({ "test": ["CMD-SHELL", value["test"]] }), value.clone()),
_ => value.clone(),
})
}
