//! What one pod mounts from the files volume. Each pod has its own copy, which is swept when the pod is gone.

use bollard::models::Mount;
use shipway_exec::{Result, Run};
use shipway_schema::spec::ContainerSpec;
use shipway_schema::{Digest, Text, Tree};

use crate::engine::archive::Archive;
use crate::engine::body::Access;
use crate::state::files::{FilesVolume, PODS};

pub(crate) struct PodFiles<'a> {
    volume: &'a FilesVolume,
    pod: &'a str,
    archive: Archive,
    count: usize,
}

impl<'a> PodFiles<'a> {
    pub fn new(volume: &'a FilesVolume, pod: &'a str) -> Self {
        Self { volume, pod, archive: Archive::default(), count: 0 }
    }

    /// Adds a container's files, texts and temporary folders. Gives their mounts, which work after [`Self::upload`].
    pub fn add(&mut self, spec: &ContainerSpec, run: &Run<'_>) -> Result<Vec<Mount>> {
        let volume = self.volume;
        let mut mounts = Vec::new();
        for (target, tree) in &spec.files {
            mounts.push(volume.mount(&self.add_tree(tree, run)?, target, Access::ReadOnly)?);
        }
        for (target, text) in &spec.texts {
            mounts.push(volume.mount(&self.add_text(text), target, Access::ReadOnly)?);
        }
        for target in &spec.temporary {
            mounts.push(volume.mount(&self.add_temporary(target), target, Access::ReadWrite)?);
        }
        Ok(mounts)
    }

    pub async fn upload(self) -> Result<()> {
        if self.archive.is_empty() {
            return Ok(());
        }
        self.volume.write_pod(self.pod, self.archive).await
    }

    fn next_path(&mut self) -> String {
        self.count += 1;
        format!("{PODS}/{}/{}", self.pod, self.count)
    }

    fn add_tree(&mut self, tree: &Tree, run: &Run<'_>) -> Result<String> {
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

    fn add_text(&mut self, text: &Text) -> String {
        let path = self.next_path();
        self.archive.file(&path, 0o444, text.expose());
        path
    }

    /// Containers of one pod that mount the same path get the same folder.
    fn add_temporary(&mut self, target: &str) -> String {
        let path = format!("{PODS}/{}/temporary-{}", self.pod, Digest::of(target).short(12));
        self.archive.folder(&path, 0o1777);
        path
    }
}
