//! What the services of a project say of each other.

use std::collections::{HashMap, HashSet};

use shipway_schema::{Json, Name};

use crate::{Model, fields, items, text};

#[derive(Default)]
pub(crate) struct Survey {
    /// Those that another awaits to completion.
    pub jobs: HashSet<String>,
    /// The aliases that `links` give each.
    links: HashMap<String, Vec<String>>,
    /// For each word that may be a host's name, the services whose variables or commands have it.
    words: HashMap<String, HashSet<String>>,
}

impl Survey {
    /// A service other than `own` whose settings have this host name or address in them.
    pub fn caller(&self, host: &str, own: &str) -> Option<String> {
        self.words.get(host)?.iter().filter(|user| *user != own).min().cloned()
    }

    /// The names by which others find it on a network, beside its name in the stack.
    pub fn aliases(&self, written: &str, service: &Json, network: &Json) -> Vec<String> {
        let links = self.links.get(written).into_iter().flatten().map(String::as_str);
        let own = Some(written)
            .filter(|name| name.parse::<Name>().is_err())
            .into_iter()
            .chain(service["container_name"].as_str());
        own.chain(items(&network["aliases"]).iter().map(text)).chain(links).map(str::to_owned).collect()
    }

    pub fn of(model: &Model) -> Self {
        let mut survey = Self::default();
        for (name, service) in fields(&model.root["services"]) {
            let awaited =
                fields(&service["depends_on"]).filter(|(_, how)| how["condition"] == "service_completed_successfully");
            survey.jobs.extend(awaited.map(|(other, _)| other.clone()));
            for (other, alias) in items(&service["links"]).iter().filter_map(|link| text(link).split_once(':')) {
                survey.links.entry(other.to_owned()).or_default().push(alias.to_owned());
            }
            let variables = fields(&service["environment"]).map(|(_, value)| value);
            for value in variables.chain(items(&service["command"])).chain(items(&service["entrypoint"])) {
                for word in
                    model.marks.reveal(text(value)).split(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))
                {
                    survey.words.entry(word.to_owned()).or_default().insert(name.clone());
                }
            }
        }
        survey
    }
}
