//! Stores a runtime config in the files volume, under its name.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_ops::{RuntimeConfig, VCS_FILE};
use shipway_schema::Outputs;
use shipway_schema::spec::{RuntimeConfigSpec, op_type};

use crate::archive::Archive;
use crate::engine::Engine;
use crate::files::CONFIGS;

/// An old config is swept once no container mounts it, so this needs no `delete`.
pub(crate) struct EnsureRuntimeConfig(pub Arc<Engine>);

impl EnsureRuntimeConfig {
    /// The files that are not stored as they should be, each with its path and what it should hold.
    fn amiss<'c>(&self, config: &'c RuntimeConfig) -> Vec<(String, Option<&'c [u8]>)> {
        let observed = self.0.observed();
        let files =
            config.files.iter().map(|(name, text)| (*name, Some(text))).chain([(VCS_FILE, config.vcs.as_ref())]);
        let files = files.map(|(name, text)| (format!("{CONFIGS}/{}/{name}", config.name), text.map(String::as_bytes)));
        files.filter(|(path, content)| observed.index.get(path).map(Vec::as_slice) != *content).collect()
    }
}

#[async_trait]
impl Executor for EnsureRuntimeConfig {
    type Spec = RuntimeConfigSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_RUNTIME_CONFIG;

    async fn preview(&self, spec: &RuntimeConfigSpec, run: &Run<'_>) -> Result<Preview> {
        let config = RuntimeConfig::new(spec, run);
        Ok(config.preview(self.amiss(&config).is_empty(), run))
    }

    async fn execute(&self, spec: &RuntimeConfigSpec, run: &Run<'_>) -> Result<Outputs> {
        let config = RuntimeConfig::new(spec, run);
        let (amiss, mut archive) = (self.amiss(&config), Archive::default());
        archive.folder(format!("{CONFIGS}/{}", config.name), 0o755);
        for (path, content) in &amiss {
            match content {
                Some(content) => archive.file(path, 0o444, *content),
                None => archive.erase(path),
            };
        }
        run.release_slot();
        self.0.write_files(archive).await?;
        self.0.observed().index.extend(amiss.into_iter().filter_map(|(path, content)| Some((path, content?.to_vec()))));
        Ok(config.outputs())
    }
}
