//! Turns a container's spec into the engine's terms.

use std::collections::HashMap;

use bollard::models::{ContainerCreateBody, HostConfig, Mount};
use shipway_exec::{Result, Run};
use shipway_schema::spec::ContainerSpec;
use shipway_schema::{Digest, Text, Tree};

use crate::archive::Archive;
use crate::engine::Engine;
use crate::files::{POD_INDEX, PODS};
use crate::names::role;
use crate::options::{self, ContainerOptions};

/// What one pod mounts from the files volume. Each pod has its own copy, which is swept when the pod is gone.
pub(crate) struct PodFiles {
    pod: String,
    archive: Archive,
    count: usize,
}

impl PodFiles {
    pub fn new(pod: &str) -> Self {
        Self { pod: pod.to_owned(), archive: Archive::default(), count: 0 }
    }

    fn next_path(&mut self) -> String {
        self.count += 1;
        format!("{PODS}/{}/{}", self.pod, self.count)
    }

    fn tree(&mut self, tree: &Tree, run: &Run<'_>) -> Result<String> {
        let root = self.next_path();
        if matches!(tree, Tree::Folder(_)) {
            self.archive.folder(&root, 0o755);
        }
        for (below, file) in tree.files() {
            // The engine would give a folder that it makes on the way a mode that only root can enter.
            for (end, _) in below.match_indices('/') {
                self.archive.folder(format!("{root}/{}", &below[..end]), 0o755);
            }
            let path = if below.is_empty() { root.clone() } else { format!("{root}/{below}") };
            self.archive.file(path, if file.executable { 0o555 } else { 0o444 }, &*run.file(&file.digest)?.0);
        }
        Ok(root)
    }

    fn text(&mut self, text: &Text) -> String {
        let path = self.next_path();
        self.archive.file(&path, 0o444, text.expose());
        path
    }

    /// Containers of one pod that mount the same path get the same folder.
    fn temporary(&mut self, target: &str) -> String {
        let path = format!("{PODS}/{}/temporary-{}", self.pod, Digest::of(target).short(12));
        self.archive.folder(&path, 0o1777);
        path
    }

    pub async fn upload(self, engine: &Engine) -> Result<()> {
        if self.archive.is_empty() {
            return Ok(());
        }
        let (mark, folder, mut archive) =
            (format!("{POD_INDEX}/{}", self.pod), format!("{PODS}/{}", self.pod), Archive::default());
        archive.file(&mark, 0o600, "").erase(&folder).folder(&folder, 0o755).append(self.archive);
        engine.write_files(archive).await?;
        engine.observed().index.insert(mark, Vec::new());
        Ok(())
    }
}

impl Engine {
    fn mounts(&self, spec: &ContainerSpec, files: &mut PodFiles, run: &Run<'_>) -> Result<Vec<Mount>> {
        let volumes = spec
            .volumes
            .iter()
            .map(|(path, volume)| self.volume_mount(volume.name.expose(), role::DATA, path, volume.read_only));
        let mut mounts: Vec<_> = volumes.collect();
        for (path, tree) in &spec.files {
            mounts.push(self.files_mount(&files.tree(tree, run)?, path, true)?);
        }
        for (path, text) in &spec.texts {
            mounts.push(self.files_mount(&files.text(text), path, true)?);
        }
        for path in &spec.temporary {
            mounts.push(self.files_mount(&files.temporary(path), path, false)?);
        }
        Ok(mounts)
    }

    /// All but its network.
    pub fn container_body(
        &self,
        spec: &ContainerSpec,
        labels: HashMap<String, String>,
        files: &mut PodFiles,
        run: &Run<'_>,
    ) -> Result<ContainerCreateBody> {
        let words = |words: &Option<Vec<Text>>| {
            words.as_ref().map(|words| words.iter().map(|word| word.expose().to_owned()).collect::<Vec<_>>())
        };
        let host = HostConfig {
            mounts: Some(self.mounts(spec, files, run)?),
            nano_cpus: spec.limits.millicpus.map(|millicpus| millicpus as i64 * 1_000_000),
            memory: spec.limits.memory.map(|bytes| bytes as i64),
            // A cluster gives no swap beyond the limit, and neither does this.
            memory_swap: spec.limits.memory.map(|bytes| bytes as i64),
            cpu_shares: spec.requests.millicpus.map(|millicpus| (millicpus as i64 * 1024 / 1000).max(2)),
            memory_reservation: spec.requests.memory.map(|bytes| bytes as i64),
            ..Default::default()
        };
        let mut body = ContainerCreateBody {
            image: Some(spec.image.reference.expose().to_owned()),
            // The engine takes an empty list for "not set", and one empty word for "none".
            entrypoint: words(&spec.entrypoint).map(|words| if words.is_empty() { vec![String::new()] } else { words }),
            cmd: words(&spec.command),
            working_dir: spec.workdir.clone(),
            user: spec.user.clone(),
            env: Some(spec.env.iter().map(|(name, value)| format!("{name}={}", value.expose())).collect()),
            labels: Some(labels),
            host_config: Some(host),
            ..Default::default()
        };
        options::read::<ContainerOptions>(spec.options.as_ref())?.apply(&mut body, &self.folder);
        Ok(body)
    }
}
