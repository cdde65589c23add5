//! Runs a one-off container in the deployment's network.

use std::sync::Arc;

use async_trait::async_trait;
use bollard::models::EndpointSettings;
use futures::future::try_join_all;
use shipway_exec::{ImageSource, OneOffCall, REQUEST_VARIABLE, RESULT_VARIABLE, Result, Run};
use shipway_ops::lease::Heartbeat;
use shipway_ops::random_hex;
use shipway_workload::Completion;
use shipway_workload::one_off::{OneOffDriver, first_lines};

use crate::engine::archive::Archive;
use crate::engine::body::join_network;
use crate::engine::containers::{Containers, Removal};
use crate::engine::logs::{Logs, Until};
use crate::engine::result::DockerResult;
use crate::engine::transfer::Transfer;
use crate::image::pull::Puller;
use crate::job::completion::Completions;
use crate::names::{Names, label, role};
use crate::observe::snapshot::Snapshot;
use crate::options::ContainerOptions;
use crate::pod::body::Bodies;
use crate::pod::files::PodFiles;
use crate::state::files::FilesVolume;

/// The request and the result pass through the container's own files, and go with it.
const FOLDER: &str = "shipway/step";

fn result_path() -> String {
    format!("/{FOLDER}/result.json")
}

pub(crate) struct OneOffs {
    pub containers: Arc<Containers>,
    pub transfer: Arc<Transfer>,
    pub logs: Arc<Logs>,
    pub completions: Arc<Completions>,
    pub bodies: Arc<Bodies>,
    pub files: Arc<FilesVolume>,
    pub puller: Arc<Puller>,
    pub snapshot: Arc<Snapshot>,
    pub names: Arc<Names>,
    pub heartbeat: Heartbeat,
}

#[async_trait]
impl OneOffDriver for OneOffs {
    /// The container's ID.
    type Handle = String;

    fn has_lock(&self) -> bool {
        self.heartbeat.has_taken_lock()
    }

    async fn remove_stale(&self, run: &Run<'_>) -> Result<()> {
        // This list is from before the run, so it has none of the run's own.
        let mut stale = self.snapshot.lock().containers.clone();
        stale.retain(|container| container.belongs_to(&run.op().id));
        try_join_all(stale.iter().map(|container| self.containers.remove(&container.id, Removal::WithVolumes))).await?;
        Ok(())
    }

    async fn create(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<String> {
        let spec = call.container;
        let name = self.names.pod(call.name, 0, &format!("step-{}", random_hex(3)?));
        let mut labels = self.names.labels(role::STEP);
        labels.insert(label::OP.into(), run.op().id.to_string());
        let has_files = !spec.files.is_empty() || !spec.texts.is_empty() || !spec.temporary.is_empty();
        if has_files {
            self.files.ensure().await?;
        }
        let mut files = PodFiles::new(&self.files, &name);
        let mut body = self.bodies.of(spec, labels, files.add(spec, run)?)?;
        if call.image == ImageSource::Written {
            body.image = Some(run.interruptible(self.puller.find_or_pull(spec.image.reference.expose(), run)).await?);
        }
        ContainerOptions::of(spec)?.apply_network(&mut body);
        // A stack that has only `ops` has no network.
        if self.snapshot.lock().network.is_some() {
            join_network(&mut body, self.names.network(), EndpointSettings::default());
        }
        let env = body.env.get_or_insert_default();
        env.push(format!("{REQUEST_VARIABLE}=/{FOLDER}/request.json"));
        env.push(format!("{RESULT_VARIABLE}={}", result_path()));
        files.upload().await?;
        self.containers.create(&name, body).await.cannot(format_args!("create {}", call.title))
    }

    async fn complete(&self, id: &String, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Completion> {
        let mut archive = Archive::default();
        archive.folder("shipway", 0o755).folder(FOLDER, 0o777);
        archive.file(format!("{FOLDER}/request.json"), 0o444, call.request);
        self.transfer.upload(id, "/", &archive).await?;
        self.containers.start(id).await.cannot(format_args!("start {}", call.title))?;
        Ok(self.completions.follow(id, call.title, call.timeout, call.log, run).await)
    }

    async fn read_result(&self, id: &String, _: &OneOffCall<'_>, _: &Run<'_>) -> Result<Option<Vec<u8>>> {
        self.transfer.download_result(id, &result_path()).await
    }

    async fn read_output(&self, id: &String) -> Result<Vec<String>> {
        first_lines(self.logs.read(id, Until::Now, None)).await
    }

    async fn remove(&self, id: &String) -> Result<()> {
        self.containers.remove(id, Removal::WithVolumes).await
    }
}
