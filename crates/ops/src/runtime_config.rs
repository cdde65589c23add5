//! The files in `/shipway/config`, and the name that they are stored under.

use std::collections::BTreeSet;

use serde_json::json;
use shipway_exec::{Preview, Run};
use shipway_schema::spec::{RuntimeConfigSpec, output};
use shipway_schema::{Action, Digest, Json, Name, Output, Outputs, reveal};

/// Part of every config's name. A new one restarts every service.
const FORMAT: &str = "1";

pub const VCS_FILE: &str = "buildvcs.json";

pub struct RuntimeConfig {
    /// It changes when `files` do, and so restarts what mounts it.
    pub name: Name,
    /// By file name.
    pub files: [(&'static str, String); 2],
    /// The content of [`VCS_FILE`], which is written in place.
    pub vcs: Option<String>,
    pub holds_secret: bool,
}

impl RuntimeConfig {
    pub fn new(spec: &RuntimeConfigSpec, run: &Run<'_>) -> Self {
        Self::named_by(spec, |bytes| run.digest(bytes))
    }

    pub fn named_by(spec: &RuntimeConfigSpec, digest: impl FnOnce(String) -> Digest) -> Self {
        let print = |value: &Json| format!("{value:#}\n");
        let runtime = reveal(&spec.runtime);
        let resources = reveal(&spec.resources);
        let runtime_text = print(&runtime.value);
        let resources_text = print(&resources.value);
        let digest = digest(format!("{FORMAT}{runtime_text}{resources_text}"));
        Self {
            name: spec.name.join(&format!("config-{}", digest.short(12))),
            files: [("runtime.json", runtime_text), ("resources.json", resources_text)],
            vcs: spec.vcs.as_ref().map(|vcs| print(&json!(vcs))),
            holds_secret: runtime.secret || resources.secret,
        }
    }

    pub fn outputs(&self) -> Outputs {
        [(output::NAME.into(), Output::plain(self.name.as_str()))].into()
    }

    /// `is_stored` says whether the target has a config of this name with this very content.
    pub fn preview(&self, is_stored: bool, run: &Run<'_>) -> Preview {
        if run.is_certain() && is_stored {
            return Preview::unchanged(self.outputs());
        }
        let preview = if run.was_deployed() {
            Preview::new(Action::Update).details(changes(run))
        } else {
            Preview::new(Action::Create)
        };
        if run.is_certain() { preview.outputs(self.outputs()) } else { preview }
    }
}

/// Why a config that was deployed is written again, as lines of a plan.
fn changes(run: &Run<'_>) -> Vec<String> {
    let changed_keys: BTreeSet<_> =
        run.differences().into_iter().filter_map(|difference| difference.path.into_iter().next()).collect();
    if changed_keys.is_empty() && run.is_certain() {
        return vec!["its runtime config is missing or was changed".into()];
    }
    let describe =
        |key: String| if key == "vcs" { format!("{VCS_FILE} updated in place") } else { format!("{key}.json changed") };
    changed_keys.into_iter().map(describe).collect()
}
