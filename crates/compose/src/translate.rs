//! Turns a model into a stack file's document.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::{Json, Problem, Secret, TargetProfile};
use shipway_yaml::Node;

use crate::draft::Draft;
use crate::report::Report;
use crate::service::ServiceTranslator;
use crate::survey::Survey;
use crate::values::{is_external, literal, tidy};
use crate::{Model, fields};

pub struct Translation {
    pub stack: Json,
    /// The same, with its places in the Compose files.
    pub node: Node,
    /// The values of its secrets that come from variables.
    pub secrets: BTreeMap<String, Option<Secret>>,
    /// What does not carry over, and does no harm.
    pub notices: Vec<Problem>,
    /// Where a variable that is a secret elsewhere is filled in as plain text.
    pub exposures: Vec<Problem>,
}

/// What only `target` can do is written in that target's blocks.
pub fn translate(model: &Model, target: &TargetProfile, problems: &mut Vec<Problem>) -> Translation {
    let mut draft = Draft::new(model);
    let mut report = Report::new(model);
    check_sections(model, &mut report);
    translate_volumes(model, target, &mut draft, &mut report);
    check_networks(model, target, &mut report);

    let survey = Survey::of(model);
    let mut services = ServiceTranslator { model, survey: &survey, target, draft: &mut draft, report: &mut report };
    for (name, service) in fields(&model.root["services"]) {
        services.translate(name, service);
    }

    problems.extend(report.problems);
    Translation {
        node: draft.to_node(),
        exposures: exposures(model, &draft),
        stack: draft.stack,
        secrets: draft.secrets,
        notices: report.notices,
    }
}

fn check_sections(model: &Model, report: &mut Report<'_>) {
    let known = ["name", "version", "services", "volumes", "networks", "secrets", "configs"];
    for (key, _) in fields(&model.root).filter(|(key, _)| !known.contains(&key.as_str())) {
        let problem = Problem::new(model.span(key), format!("a Compose file has no key {key:?}"));
        report.problems.push(problem.suggest(key, known));
    }
}

fn translate_volumes(model: &Model, target: &TargetProfile, draft: &mut Draft<'_>, report: &mut Report<'_>) {
    let takes_compose_keys = target.capabilities.takes_compose_keys;
    let known: &[&str] =
        if takes_compose_keys { &["name", "external", "driver", "driver_opts"] } else { &["name", "external"] };
    for (written, volume) in fields(&model.root["volumes"]) {
        let path = format!("volumes/{written}");
        report.others(&path, volume, known);
        if is_external(volume) {
            continue;
        }
        if volume["name"].is_string() {
            report.notice(
                &format!("{path}/name"),
                "a new volume gets a name of Shipway's; one that others share is `external: true`",
            );
        }
        let mut entry = json!({});
        if takes_compose_keys {
            let compose_name =
                volume["name"].as_str().map_or_else(|| format!("{}_{written}", model.name), str::to_owned);
            entry[target.name] = tidy(json!({
                "driver": volume["driver"],
                "driver_opts": volume["driver_opts"],
                "adopts": compose_name,
                "compose_project": literal(&model.name),
            }));
        }
        let name = draft.name("volumes", written);
        draft.stack["volumes"][&name] = entry;
        draft.origins.insert(format!("/volumes/{name}"), path);
    }
}

fn check_networks(model: &Model, target: &TargetProfile, report: &mut Report<'_>) {
    let networks = &model.root["networks"];
    for (written, network) in fields(networks) {
        let mut known = vec!["external", "internal"];
        if network["driver"].is_null() || network["driver"] == "bridge" {
            known.push("driver");
        }
        if is_external(network) {
            known.push("name");
        }
        report.others(&format!("networks/{written}"), network, &known);
    }
    if !target.capabilities.takes_compose_keys && fields(networks).any(|(name, _)| name != "default") {
        report.notice("networks", "on a cluster all services share one network; NetworkPolicies can keep them apart");
    }
}

fn exposures(model: &Model, draft: &Draft<'_>) -> Vec<Problem> {
    let secrets = draft.secret_variables();
    let exposed = model.in_clear.iter().filter(|(_, name)| secrets.contains(name.as_str()));
    let problems = exposed.map(|(span, name)| {
        let message =
            format!("{name} is a secret, and here it is plain text, which plans and whoever lists containers can see");
        Problem::new(*span, message)
            .hint(format!("put it in `environment`, and let a shell in the container read $${name}"))
    });
    problems.collect()
}

#[cfg(test)]
mod tests {
    use shipway_schema::{Capabilities, Sources};

    use super::*;

    fn stack_on(capabilities: Capabilities) -> Json {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("compose.yaml");
        std::fs::write(&file, "services: { web: { image: nginx, cap_add: [NET_ADMIN] } }\nvolumes: { data: }").unwrap();
        let mut problems = Vec::new();
        let model = crate::read(&[file], &[], [], &mut Sources::default(), &mut problems);
        let target = TargetProfile { capabilities, ..TargetProfile::plain("mine") };
        let stack = translate(&model, &target, &mut problems).stack;
        assert_eq!(problems, []);
        stack
    }

    #[test]
    fn a_target_that_takes_compose_keys_gets_them_under_its_own_name() {
        let stack = stack_on(Capabilities { takes_compose_keys: true, ..Capabilities::default() });
        assert_eq!(stack["services"]["web"]["mine"]["cap_add"], json!(["NET_ADMIN"]));
        assert!(stack["volumes"]["data"]["mine"]["adopts"].is_string());
    }

    #[test]
    fn only_a_target_that_applies_objects_gets_patches_for_them() {
        let stack = stack_on(Capabilities { applies_objects: true, ..Capabilities::default() });
        let container = &stack["services"]["web"]["mine"]["container"];
        assert_eq!(container["securityContext"]["capabilities"]["add"], json!(["NET_ADMIN"]));

        let stack = stack_on(Capabilities::default());
        assert_eq!(stack["services"]["web"], json!({ "image": "nginx", "ready": { "running": true } }));
    }
}
