//! Runs a provider's `prepare` step, with no network and a read-only root. It leaves nothing in the engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, Mount, MountType};
use shipway_exec::{Error, Executor, Preview, REQUEST_VARIABLE, RESULT_VARIABLE, Result, Run};
use shipway_ops::{checked_result, random_hex};
use shipway_schema::spec::{ContainerSpec, PrepareSpec, op_type, output};
use shipway_schema::{Action, Output, Outputs};

use crate::engine::archive::Archive;
use crate::engine::containers::{Containers, Removal};
use crate::engine::result::DockerResult;
use crate::engine::transfer::Transfer;
use crate::job::completion::Completions;
use crate::names::{Names, role};
use crate::pod::body::Bodies;

const REQUEST: &str = "/shipway/step/request.json";
const RESULT: &str = "/shipway/step/result.json";

pub(crate) struct PrepareProvider {
    pub containers: Arc<Containers>,
    pub transfer: Arc<Transfer>,
    pub completions: Arc<Completions>,
    pub bodies: Arc<Bodies>,
    pub names: Arc<Names>,
}

#[async_trait]
impl Executor for PrepareProvider {
    type Spec = PrepareSpec;
    const OP_TYPE: &'static str = op_type::PREPARE_PROVIDER;

    async fn preview(&self, _: &PrepareSpec, _: &Run<'_>) -> Result<Preview> {
        Ok(Preview::new(Action::Create))
    }

    async fn execute(&self, spec: &PrepareSpec, run: &Run<'_>) -> Result<Outputs> {
        let title = format!("the prepare step of resource {:?}", spec.name.as_str());
        let files = StepFiles::of(spec, run)?;
        let body = self.body(&spec.step.container, &files)?;
        let name = self.names.pod(&spec.name, 0, &format!("prepare-{}", random_hex(4)?));
        let id = self.containers.create(&name, body).await.cannot(format!("create {title}"))?;
        let result = async {
            for (folder, archive) in &files.by_folder {
                self.transfer.upload(&id, folder, archive).await?;
            }
            self.containers.start(&id).await.cannot(format!("start {title}"))?;
            let timeout = spec.step.timeout_ms.map_or(run.timeout(), Duration::from_millis);
            let log = self.completions.follow(&id, &title, timeout, &|line| run.log(line), run).await.into_result()?;
            let written = self.transfer.download_result(&id, RESULT).await?;
            checked_result(written.as_deref()).map_err(|why| Error::failed(format!("{title} {why}")).with_log(log))
        };
        let result = result.await;
        self.containers.remove(&id, Removal::WithVolumes).await?;
        Ok([(output::VALUE.into(), Output::plain(result?))].into())
    }
}

impl PrepareProvider {
    fn body(&self, spec: &ContainerSpec, files: &StepFiles) -> Result<ContainerCreateBody> {
        // A block could give it a bind mount or privileges.
        let bare = ContainerSpec { options: None, ..spec.clone() };
        let mut body = self.bodies.of(&bare, self.names.labels(role::STEP), Vec::new())?;
        let env = body.env.get_or_insert_default();
        env.push(format!("{REQUEST_VARIABLE}={REQUEST}"));
        env.push(format!("{RESULT_VARIABLE}={RESULT}"));

        let host = body.host_config.get_or_insert_default();
        host.network_mode = Some("none".into());
        host.readonly_rootfs = Some(true);
        let temporary = spec.temporary.iter().map(String::as_str).chain(["/tmp"]);
        let without_files = temporary.filter(|path| !files.by_folder.contains_key(*path));
        host.tmpfs = Some(without_files.map(|path| (path.to_owned(), "exec".to_owned())).collect());
        let volume_at = |folder: &String| Mount {
            typ: Some(MountType::VOLUME),
            target: Some(folder.clone()),
            ..Default::default()
        };
        host.mounts = Some(files.by_folder.keys().map(volume_at).collect());
        Ok(body)
    }
}

/// The engine writes into a read-only container only where it has a volume, so each of these folders gets one.
#[derive(Default)]
struct StepFiles {
    by_folder: BTreeMap<String, Archive>,
}

impl StepFiles {
    fn of(spec: &PrepareSpec, run: &Run<'_>) -> Result<Self> {
        let mut files = Self::default();
        let own = files.by_folder.entry("/shipway".to_owned()).or_default();
        own.folder("step", 0o777).file("step/request.json", 0o444, spec.request.as_str());
        for (path, text) in &spec.step.container.texts {
            files.add(path, "", 0o444, text.expose().as_bytes())?;
        }
        for (path, tree) in &spec.step.container.files {
            for (below, file) in tree.files() {
                let mode = if file.executable { 0o555 } else { 0o444 };
                files.add(path, below, mode, &run.file(&file.digest)?.0)?;
            }
        }
        Ok(files)
    }

    /// Adds the file `below` the folder that is mounted at `path`, or the file at `path` itself if `below` is empty.
    fn add(&mut self, path: &str, below: &str, mode: u32, content: &[u8]) -> Result<()> {
        let (folder, name) = if below.is_empty() { path.rsplit_once('/').unwrap_or_default() } else { (path, below) };
        if folder.is_empty() {
            let message = format!("a `prepare` step cannot mount a file at {path}");
            return Err(Error::refused(message).hint("mount it in a folder"));
        }
        let archive = self.by_folder.entry(folder.to_owned()).or_default();
        for (end, _) in name.match_indices('/') {
            archive.folder(&name[..end], 0o755);
        }
        archive.file(name, mode, content);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_needs_a_folder_that_can_be_a_volume() {
        let mut files = StepFiles::default();
        files.add("/etc/app/key", "", 0o444, b"").unwrap();
        files.add("/code", "lib/main.py", 0o444, b"").unwrap();
        assert_eq!(Vec::from_iter(files.by_folder.keys()), ["/code", "/etc/app"]);
        assert!(files.add("/key", "", 0o444, b"").is_err());
    }
}
