//! Stores a runtime config in the files volume, under its name.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_ops::{RuntimeConfig, VCS_FILE};
use shipway_schema::Outputs;
use shipway_schema::spec::{RuntimeConfigSpec, op_type};

use crate::engine::archive::Archive;
use crate::observe::snapshot::Snapshot;
use crate::state::files::{CONFIGS, FilesVolume};

/// An old config is swept once no container mounts it, so this needs no `delete`.
pub(crate) struct EnsureRuntimeConfig {
    pub files: Arc<FilesVolume>,
    pub snapshot: Arc<Snapshot>,
}

/// A file that is not stored as it should be.
struct OutdatedFile<'c> {
    path: String,
    /// `None` if it should not be there.
    wanted: Option<&'c [u8]>,
}

impl EnsureRuntimeConfig {
    fn outdated<'c>(&self, config: &'c RuntimeConfig) -> Vec<OutdatedFile<'c>> {
        let observed = self.snapshot.lock();
        let files = config.files.iter().map(|(name, text)| (*name, Some(text)));
        let mut outdated = Vec::new();
        for (name, text) in files.chain([(VCS_FILE, config.vcs.as_ref())]) {
            let path = format!("{CONFIGS}/{}/{name}", config.name);
            let wanted = text.map(String::as_bytes);
            if observed.index.get(&path).map(Vec::as_slice) != wanted {
                outdated.push(OutdatedFile { path, wanted });
            }
        }
        outdated
    }
}

#[async_trait]
impl Executor for EnsureRuntimeConfig {
    type Spec = RuntimeConfigSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_RUNTIME_CONFIG;

    async fn preview(&self, spec: &RuntimeConfigSpec, run: &Run<'_>) -> Result<Preview> {
        let config = RuntimeConfig::new(spec, run);
        Ok(config.preview(self.outdated(&config).is_empty(), run))
    }

    async fn execute(&self, spec: &RuntimeConfigSpec, run: &Run<'_>) -> Result<Outputs> {
        let config = RuntimeConfig::new(spec, run);
        let outdated = self.outdated(&config);
        let mut archive = Archive::default();
        archive.folder(format!("{CONFIGS}/{}", config.name), 0o755);
        for file in &outdated {
            match file.wanted {
                Some(content) => archive.file(&file.path, 0o444, content),
                None => archive.erase(&file.path),
            };
        }
        run.release_slot();
        self.files.write(archive).await?;
        let written = outdated.into_iter().filter_map(|file| Some((file.path, file.wanted?.to_vec())));
        self.snapshot.lock().index.extend(written);
        Ok(config.outputs())
    }
}
