//! Writes the reference of the stack file's keys from its JSON Schema.

use anyhow::{Context, Result};
use serde_json::{Map, Value as Json};

const HEAD: &str = "# Stack file keys

This page lists every key of the stack file. [The stack file](stack-file.md) has the rules for names, units, references
and overrides. Where a table has the keys `docker` and `kube`, [Docker](docker.md#the-docker-block) and
[Kubernetes](kubernetes.md#the-kube-block) say what goes into them.

`cargo xtask docs` writes this page from `shipway schema`.
";

/// One table of the page. It has the keys that all of its definitions share, unless a wider section has them.
struct Section {
    title: &'static str,
    /// Names in the schema's `definitions`.
    definitions: &'static [&'static str],
    introduction: &'static str,
}

const fn section(title: &'static str, definitions: &'static [&'static str], introduction: &'static str) -> Section {
    Section { title, definitions, introduction }
}

/// In the order of the page.
const SECTIONS: &[Section] = &[
    section("Top level", &["stack-file"], "These keys stand at the top of the file."),
    section(
        "Stack contents",
        &["stack-file", "override"],
        "These keys stand at the top of the file, in an environment's `override` and in a variant.",
    ),
    section("Parameter", &["parameter"], ""),
    section("Environment", &["environment"], ""),
    section("Service", &["service"], ""),
    section("Port", &["port"], ""),
    section("Ingress", &["ingress"], ""),
    section("Probe", &["probe"], "A probe has one of `http`, `tcp`, `exec`, `running` and `healthcheck`."),
    section("Job", &["job"], ""),
    section("Service or job", &["service", "job"], ""),
    section("Init container or sidecar", &["init-container", "sidecar"], ""),
    section(
        "Container",
        &["service", "job", "init-container", "sidecar", "step"],
        "Services, jobs, init containers, sidecars and providers' steps all take these keys.",
    ),
    section("Build", &["build"], ""),
    section("Mount", &["mount"], "A mount has one of `volume`, `file`, `text`, `secret` and `temporary`."),
    section("Limits or requests", &["limits", "requests"], ""),
    section("Volume", &["volume"], ""),
    section("Secret", &["secret"], "A secret has one of `env`, `file`, `command` and `generate`."),
    section("Generated secret", &["generate"], ""),
    section("Resource", &["resource"], "[Built-in classes](classes.md) lists the classes that need no definition."),
    section("Class", &["class"], ""),
    section(
        "Provider",
        &["provider"],
        "Its secrets, volumes, resources, jobs, services and ops are private to each resource that it makes. \
         [Providers](providers.md) has the rules.",
    ),
    section("Input", &["input"], ""),
    section("Step", &["step"], "A step has one of `image`, `build` and `local`."),
    section(
        "Manifests entry",
        &["manifests-entry"],
        "An entry has one of `path`, `kustomize` and `helm`. [Manifests](manifests.md) has the rules.",
    ),
    section("Chart", &["chart"], ""),
    section("Package", &["package"], "[Packages](packages.md) has the rules."),
    section("Program", &["program"], "[Programs](programs.md) has the SDK and the protocol."),
    section("Op", &["op"], "[Ops](ops.md) lists the built-in types."),
];

impl Section {
    fn link(&self) -> String {
        format!("[{}](#{})", self.title, super::links::anchor(self.title))
    }

    /// The sections whose keys this one's definitions take too.
    fn wider(&self) -> impl Iterator<Item = &'static Section> {
        SECTIONS.iter().filter(|other| {
            other.definitions.len() > self.definitions.len()
                && self.definitions.iter().all(|name| other.definitions.contains(name))
        })
    }
}

pub fn page(schema: &Json) -> Result<String> {
    let definitions = &schema["definitions"];
    let mut page = String::from(HEAD);
    for section in SECTIONS {
        page += &format!("\n## {}\n\n", section.title);
        if let Some(introduction) = introduction(section) {
            page += &format!("{introduction}\n\n");
        }
        page += "| Key | Type | Meaning |\n|---|---|---|\n";
        for (key, property) in own_keys(section, definitions)? {
            let meaning = property["description"].as_str().with_context(|| format!("`{key}` has no description"))?;
            page += &format!("| `{key}` | {} | {} |\n", type_of(&property)?, meaning.replace('|', "\\|"));
        }
    }
    Ok(page)
}

fn introduction(section: &Section) -> Option<String> {
    let mut sentences = Vec::new();
    if !section.introduction.is_empty() {
        sentences.push(section.introduction.to_owned());
    }
    let wider: Vec<_> = section.wider().map(Section::link).collect();
    if !wider.is_empty() {
        sentences.push(format!("The keys under {} may stand here too.", wider.join(" and ")));
    }
    if sentences.is_empty() { None } else { Some(sentences.join(" ")) }
}

fn own_keys(section: &Section, definitions: &Json) -> Result<Map<String, Json>> {
    let mut keys = shared_keys(section, definitions)?;
    for wider in section.wider() {
        let listed_there = shared_keys(wider, definitions)?;
        keys.retain(|key, _| !listed_there.contains_key(key));
    }
    Ok(keys)
}

/// Only `properties` are read. A definition may say more in `allOf`, as that of an op does of each type's spec.
fn shared_keys(section: &Section, definitions: &Json) -> Result<Map<String, Json>> {
    let mut shared: Option<Map<String, Json>> = None;
    for name in section.definitions {
        let keys = definitions[name]["properties"].as_object().with_context(|| format!("the schema lacks {name}"))?;
        shared.get_or_insert_with(|| keys.clone()).retain(|key, property| keys.get(key) == Some(property));
    }
    Ok(shared.unwrap_or_default())
}

/// The schema lets text and null stand nearly everywhere, for parameters and overrides. This names the type that is meant.
fn type_of(property: &Json) -> Result<String> {
    let schema = property.pointer("/allOf/0").unwrap_or(property);
    if let Some(reference) = schema["$ref"].as_str() {
        return link_to(reference.trim_start_matches("#/definitions/"));
    }
    let allows = |name: &str| schema["type"].as_array().is_some_and(|types| types.contains(&name.into()));
    Ok(if allows("array") && allows("object") {
        format!("list or map of {}", type_of(&schema["items"])?)
    } else if allows("array") {
        format!("list of {}", type_of(&schema["items"])?)
    } else if allows("object") {
        format!("map of {}", type_of(&schema["additionalProperties"])?)
    } else if allows("integer") {
        "integer".into()
    } else if allows("number") {
        "text".into()
    } else if allows("boolean") {
        "boolean".into()
    } else {
        "free-form".into()
    })
}

/// A link to the narrowest section that has the definition.
fn link_to(definition: &str) -> Result<String> {
    let sections = SECTIONS.iter().filter(|section| section.definitions.contains(&definition));
    let narrowest = sections
        .min_by_key(|section| section.definitions.len())
        .with_context(|| format!("the schema's {definition} needs a section in {}", file!()))?;
    Ok(narrowest.link())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Json {
        serde_json::from_str(include_str!("../../../docs/shipway.schema.json")).unwrap()
    }

    #[test]
    fn key_that_all_containers_take_is_listed_once() {
        assert_eq!(page(&schema()).unwrap().matches("| `workdir` | text |").count(), 1);
    }

    #[test]
    fn specs_of_op_types_leave_the_page_as_it_is() {
        let mut with_specs = schema();
        with_specs["definitions"]["op"]["allOf"] = json!([{
            "if": { "properties": { "type": { "const": "note" } } },
            "then": { "properties": { "spec": { "$ref": "#/definitions/note-spec" } } },
        }]);
        with_specs["definitions"]["note-spec"] = json!({ "properties": { "text": { "type": "string" } } });
        assert_eq!(page(&with_specs).unwrap(), page(&schema()).unwrap());
    }

    #[test]
    fn record_with_no_section_is_an_error() {
        let mut schema = schema();
        schema["definitions"]["job"]["properties"]["retry"] =
            json!({ "description": "It tries again.", "allOf": [{ "$ref": "#/definitions/retry" }] });
        assert!(page(&schema).unwrap_err().to_string().contains("retry needs a section"));
    }
}
