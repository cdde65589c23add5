//! A runtime config is a ConfigMap, or a Secret if it holds one.

use data_encoding::BASE64;
use serde_json::json;
use shipway_ops::{RuntimeConfig, VCS_FILE};
use shipway_schema::{Json, Name};

use crate::owner::{ObjectOwner, label, role};

fn kind_of(config: &RuntimeConfig) -> &'static str {
    if config.holds_secret { "Secret" } else { "ConfigMap" }
}

pub(crate) fn runtime_config(owner: &ObjectOwner, workload: &Name, config: &RuntimeConfig) -> Json {
    let labels = [(label::NAME, workload.as_str()), (label::ROLE, role::CONTENT)];
    let mut object = owner.object(kind_of(config), config.name.as_str(), &labels);
    let stored = |text: &String| if config.holds_secret { BASE64.encode(text.as_bytes()) } else { text.clone() };
    let files = config.files.iter().map(|(name, text)| (*name, stored(text)));
    let vcs = config.vcs.iter().map(|text| (VCS_FILE, stored(text)));
    object["data"] = files.chain(vcs).collect();
    object
}

/// How a workload's spec names its config: `KIND/NAME`.
pub(crate) fn config_reference(config: &RuntimeConfig) -> String {
    format!("{}/{}", kind_of(config), config.name)
}

/// The source of the volume for a [`config_reference`].
pub(super) fn config_volume(reference: &str) -> Option<Json> {
    Some(match reference.split_once('/')? {
        ("Secret", name) => json!({ "secret": { "secretName": name } }),
        (_, name) => json!({ "configMap": { "name": name } }),
    })
}
