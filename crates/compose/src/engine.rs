//! A service's block for a target that takes Compose's own keys, as a Docker engine does.

use serde_json::json;
use shipway_schema::Json;

use crate::keys::PASSED;
use crate::report::Report;
use crate::survey::Survey;
use crate::values::{is_external, literal, literals, tidy};
use crate::{Model, fields, is_true, text};

/// Adds to `block` the keys that the target takes as they are. `written` is the service's name in Compose.
pub(crate) fn pass_keys(model: &Model, written: &str, service: &Json, block: &mut Json, report: &mut Report<'_>) {
    let keys = PASSED.into_iter().chain(["container_name", "restart", "tty", "stdin_open", "network_mode"]);
    for key in keys.filter(|key| !service[key].is_null()) {
        let is_flag = ["init", "privileged", "read_only", "tty", "stdin_open"].contains(&key);
        block[key] = if is_flag { is_true(&service[key]).into() } else { literals(&service[key]) };
    }
    if let Some(Json::Object(labels)) = block.get_mut("labels") {
        for value in labels.values_mut().filter(|value| value.is_null()) {
            *value = "".into();
        }
    }
    let policy = &service["deploy"]["restart_policy"];
    if policy.is_object() {
        block["restart"] = match (text(&policy["condition"]), policy["max_attempts"].as_str()) {
            ("none", _) => "no".into(),
            ("on-failure", attempts) => format!("on-failure:{}", attempts.unwrap_or("0")).into(),
            _ => "always".into(),
        };
    }
    block["compose_project"] = literal(&model.name).into();
    if text(&service["network_mode"]).contains(':') {
        report.refuse(
            &format!("services/{written}/network_mode"),
            "a service cannot share another's network",
            "make it one of that service's `sidecars` in a stack file",
        );
    }
}

/// Adds the service's networks to `block`.
pub(crate) fn join_networks(
    model: &Model,
    survey: &Survey,
    written: &str,
    service: &Json,
    block: &mut Json,
    report: &mut Report<'_>,
) {
    let path = format!("services/{written}/networks");
    for (name, settings) in fields(&service["networks"]) {
        let declared = match model.root["networks"].get(name) {
            Some(declared) => declared,
            None if name == "default" => &Json::Null,
            None => {
                report.refuse(&path, format!("there is no network {name:?}"), "declare it under `networks`");
                continue;
            }
        };
        report.others(&format!("{path}/{name}"), settings, &["aliases"]);
        let external = is_external(declared)
            .then(|| declared["name"].as_str().or(declared["external"]["name"].as_str()).unwrap_or(name));
        let aliases = Some(survey.aliases(written, service, settings)).filter(|all| !all.is_empty());
        let internal = is_true(&declared["internal"]).then_some(true);
        block["networks"][name] =
            tidy(literals(&json!({ "aliases": aliases, "external": external, "internal": internal })));
    }
}
