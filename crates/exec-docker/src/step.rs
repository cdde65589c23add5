//! Runs a provider's step. Its request and result pass through the container's own files, and go with it.

use async_trait::async_trait;
use bollard::models::EndpointSettings;
use futures::future::try_join_all;
use shipway_exec::{Result, Run};
use shipway_ops::{StepCall, StepRunner, Stepped};

use crate::archive::Archive;
use crate::container::PodFiles;
use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::options::{self, ContainerOptions};

const FOLDER: &str = "shipway/step";

#[async_trait]
impl StepRunner for Engine {
    async fn run_step(&self, call: StepCall<'_>, run: &Run<'_>) -> Result<Stepped> {
        let (name, op) = (self.names.pod(call.resource, 0, "step"), run.op().id.as_str());
        // A step is safe to repeat, but not to run twice at once.
        let stale: Vec<_> = self
            .observed()
            .containers
            .iter()
            .filter(|container| container.label(label::OP) == op)
            .map(|container| container.id.clone())
            .collect();
        try_join_all(stale.iter().map(|container| self.remove_one_off(container)).collect::<Vec<_>>()).await?;

        let (mut labels, mut files) = (self.names.labels(role::STEP), PodFiles::new(&name));
        labels.insert(label::OP.into(), op.into());
        self.keeper().await?;
        let mut body = self.container_body(call.container, labels, &mut files, run)?;
        options::read::<ContainerOptions>(call.container.options.as_ref())?.apply_network(&mut body);
        self.join_network(&mut body, EndpointSettings::default());
        let (request, result) = (format!("{FOLDER}/request.json"), format!("/{FOLDER}/result.json"));
        body.env
            .get_or_insert_default()
            .extend([format!("SHIPWAY_REQUEST=/{request}"), format!("SHIPWAY_RESULT={result}")]);
        files.upload(self).await?;

        let id = self.create(&name, body).await.cannot(format_args!("create {}", call.title))?;
        let outcome = async {
            let mut archive = Archive::default();
            archive.folder("shipway", 0o755).folder(FOLDER, 0o777).file(request, 0o444, call.request);
            self.upload(&id, "/", &archive).await?;
            self.start(&id).await.cannot(format_args!("start {}", call.title))?;
            let ending = self.complete(&id, call.title, call.timeout, call.log, run).await.into_result();
            Ok(Stepped { ending, result: self.download_result(&id, &result).await? })
        };
        let outcome = outcome.await;
        let removed = self.remove_one_off(&id).await;
        outcome.and_then(|outcome| removed.map(|()| outcome))
    }
}
