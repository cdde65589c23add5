//! A pod's version tells whether it is the one that a spec asks for.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use shipway_exec::{Result, Run};
use shipway_schema::spec::WorkloadSpec;

use crate::options::ContainerOptions;
use crate::state::files::FilesVolume;

pub(crate) struct Versions {
    pub files: Arc<FilesVolume>,
    /// What the sources of bind mounts are relative to.
    pub folder: PathBuf,
}

impl Versions {
    /// A digest of all that a pod is made from. `more` is what the workload's spec does not hold.
    ///
    /// Any change to what goes into it replaces every pod that is deployed.
    pub fn of(&self, workload: &WorkloadSpec, more: impl Serialize, run: &Run<'_>) -> Result<String> {
        let mut sources = Vec::new();
        for container in workload.containers() {
            let binds = ContainerOptions::of(container)?.binds(&self.folder);
            sources.extend(binds.into_iter().map(|bind| bind.source));
        }
        let all = serde_json::json!([run.op().id, workload, more, sources, self.files.instance()]);
        Ok(run.digest(all.to_string()).short(8).to_owned())
    }
}
