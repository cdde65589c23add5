//! The ways into a deployment: a one-off container in its network, and a tunnel to one of its services.

use std::net::SocketAddr;

use async_trait::async_trait;
use bollard::models::EndpointSettings;
use futures::future::try_join_all;
use shipway_exec::{
    Ended, Error, ImageSource, Inside, OneOffCall, Place, REQUEST_VARIABLE, RESULT_VARIABLE, Result, Run, Tunnel,
};
use shipway_ops::random_hex;
use shipway_workload::Completion;
use shipway_workload::one_off::{OneOffDriver, first_lines, run_one_off};

use crate::archive::Archive;
use crate::container::PodFiles;
use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::options::{self, ContainerOptions};
use crate::pod::Pod;

/// The request and the result pass through the container's own files, and go with it.
const FOLDER: &str = "shipway/step";

fn result_path() -> String {
    format!("/{FOLDER}/result.json")
}

fn request_path() -> String {
    format!("{FOLDER}/request.json")
}

#[async_trait]
impl Inside for Engine {
    fn place(&self) -> Place {
        Place { target: "docker".into(), context: self.context.clone(), server: self.host.clone(), namespace: None }
    }

    async fn one_off(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
        run_one_off(self, call, run).await
    }

    async fn tunnel(&self, service: &str, port: u16, run: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        let containers = self.containers().await?;
        let own = containers
            .iter()
            .filter(|container| container.is_of_a_service() && container.label(label::NAME) == service);
        let address =
            Pod::all(own).iter().filter(|pod| pod.is_up()).find_map(|pod| pod.connected()?.seen.as_ref()?.address);
        let address = address.ok_or_else(|| {
            Error::failed(format!("{service:?} is not running in the deployment's network"))
                .hint("`shipway status` shows what is")
        })?;
        let connected = self.dial(SocketAddr::from((address, port)), run).await;
        connected
            .map_err(|error| Error { message: format!("cannot reach port {port} of {service:?}: {error}"), ..error })
    }
}

#[async_trait]
impl OneOffDriver for Engine {
    /// The container's ID.
    type Handle = String;

    fn has_lock(&self) -> bool {
        self.heartbeat.has_taken_lock()
    }

    async fn remove_stale(&self, run: &Run<'_>) -> Result<()> {
        // This list is from before the run, so it has none of the run's own.
        let mut stale = self.observed().containers.clone();
        stale.retain(|container| container.label(label::OP) == run.op().id.as_str());
        try_join_all(stale.iter().map(|container| self.remove_one_off(&container.id)).collect::<Vec<_>>()).await?;
        Ok(())
    }

    async fn create(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<String> {
        let spec = call.container;
        let name = self.names.pod(call.name, 0, &format!("step-{}", random_hex(3)?));
        let mut labels = self.names.labels(role::STEP);
        labels.insert(label::OP.into(), run.op().id.to_string());
        if !(spec.files.is_empty() && spec.texts.is_empty() && spec.temporary.is_empty()) {
            self.keeper().await?;
        }
        let mut files = PodFiles::new(&name);
        let mut body = self.container_body(spec, labels, &mut files, run)?;
        if call.image == ImageSource::Written {
            body.image = Some(run.interruptible(self.find_or_pull(spec.image.reference.expose(), run)).await?);
        }
        options::read::<ContainerOptions>(spec.options.as_ref())?.apply_network(&mut body);
        // A stack that has only `ops` has no network.
        if self.observed().network.is_some() {
            self.join_network(&mut body, EndpointSettings::default());
        }
        let variables =
            [format!("{REQUEST_VARIABLE}=/{}", request_path()), format!("{RESULT_VARIABLE}={}", result_path())];
        body.env.get_or_insert_default().extend(variables);
        files.upload(self).await?;
        Engine::create(self, &name, body).await.cannot(format_args!("create {}", call.title))
    }

    async fn complete(&self, id: &String, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Completion> {
        let mut archive = Archive::default();
        archive.folder("shipway", 0o755).folder(FOLDER, 0o777).file(request_path(), 0o444, call.request);
        self.upload(id, "/", &archive).await?;
        self.start(id).await.cannot(format_args!("start {}", call.title))?;
        Ok(Engine::complete(self, id, call.title, call.timeout, call.log, run).await)
    }

    async fn read_result(&self, id: &String, _: &OneOffCall<'_>, _: &Run<'_>) -> Result<Option<Vec<u8>>> {
        self.download_result(id, &result_path()).await
    }

    async fn read_output(&self, id: &String) -> Result<Vec<String>> {
        first_lines(self.log(id, false, None)).await
    }

    async fn remove(&self, id: &String) -> Result<()> {
        self.remove_one_off(id).await
    }
}
