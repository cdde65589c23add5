//! Builds an image with BuildKit.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::BufWriter;
use std::path::PathBuf;
use std::sync::Arc;

use bollard::auth::DockerCredentials;
use bollard::models::BuildInfoAux;
use bollard::query_parameters::{BuildImageOptions, BuilderVersion, RemoveImageOptions};
use futures::StreamExt;
use shipway_context::Context;
use shipway_exec::{Error, Result, ResultExt, Run};
use shipway_ops::lines::Tail;
use shipway_registry::{Reference, login};
use shipway_schema::spec::BuildSpec;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::engine::client::Client;
use crate::engine::refusal::{Refusal, is_instruction};
use crate::engine::result::failure;
use crate::image::dockerfile::named_images;
use crate::image::local::LocalImages;
use crate::image::pull::credentials;

/// Where a built image is to run.
pub(crate) enum Destination<'a> {
    /// In this engine. The labels let a sweep find it.
    Here { labels: HashMap<String, String> },
    /// In another target. It is not the deployment's to sweep.
    Elsewhere { platform: &'a str },
}

/// What a build needs to get the images that its Dockerfile names.
struct BaseImages {
    /// With mirrors in place.
    dockerfile: String,
    /// By host.
    credentials: HashMap<String, DockerCredentials>,
    /// What to try if a registry refuses.
    pull_hint: String,
}

pub(crate) struct ImageBuilder {
    pub client: Arc<Client>,
    pub images: Arc<LocalImages>,
    pub mirrors: BTreeMap<String, String>,
    /// What a build's context is relative to.
    pub folder: PathBuf,
}

impl ImageBuilder {
    pub async fn build(&self, spec: &BuildSpec, tag: &str, destination: Destination<'_>, run: &Run<'_>) -> Result<()> {
        run.interruptible(self.send(spec, tag, destination, run)).await?;
        self.images.forget(tag);
        if self.read_context(spec, |context| context.digest()).await? == spec.content {
            return Ok(());
        }
        // The tag would stand for files that the image does not have.
        let removed = self.client.changing_slowly().await?.remove_image(tag, None::<RemoveImageOptions>, None).await;
        removed.map_err(|error| failure(error, "remove an image"))?;
        Err(Error::failed(format!("files in {} changed while it was built", spec.source.context))
            .hint("run it again; list files that keep changing, such as logs, in .dockerignore"))
    }

    async fn send(&self, spec: &BuildSpec, tag: &str, destination: Destination<'_>, run: &Run<'_>) -> Result<()> {
        let what = format!("build {}", spec.source.context);
        let context = self.read_context(spec, Ok).await?;
        let BaseImages { dockerfile, credentials, pull_hint } =
            self.base_images(spec, context.dockerfile(), run).await?;
        let (writer, reader) = tokio::io::duplex(1 << 20);
        let packing = tokio::task::spawn_blocking(move || {
            context.write_archive(&dockerfile, BufWriter::new(SyncIoBridge::new(writer)))
        });
        let options = build_options(spec, tag, destination)?;
        let body = bollard::body_try_stream(ReaderStream::with_capacity(reader, 1 << 16));
        let mut events = self.client.patient().build_image(options, Some(credentials), Some(body));
        let mut log = BuildLog::default();
        run.progress("sending the context");
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => log.show(event.aux, run),
                Err(error) => {
                    let is_pull = Refusal::of_build(&error) == Refusal::BaseImageUnavailable;
                    let error = failure(error, &what).with_log(log.tail.lines());
                    return Err(if is_pull && !pull_hint.is_empty() { error.hint(pull_hint) } else { error });
                }
            }
        }
        packing.await.cannot(&what)?.cannot(&what)
    }

    async fn base_images(&self, spec: &BuildSpec, written: &str, run: &Run<'_>) -> Result<BaseImages> {
        let mut base =
            BaseImages { dockerfile: written.to_owned(), credentials: HashMap::new(), pull_hint: String::new() };
        let mut registries = HashSet::new();
        // From the end, so that a replacement does not move the names that are still to come.
        for image in named_images(written, &spec.args).into_iter().rev() {
            let mut source = Reference::parse(&image.name);
            if let Some(mirrored) = source.mirrored(&self.mirrors)
                && self.images.find(&image.name).await?.is_none()
            {
                base.dockerfile.replace_range(image.bytes, &mirrored.to_string());
                source = mirrored;
            }
            registries.insert(source.registry);
        }
        for registry in registries {
            let login = login(&registry).await;
            if let Some(found) = credentials(&login) {
                if let Some(password) = &found.password {
                    run.keep_secret(password);
                }
                // BuildKit asks by the host that it connects to.
                let host = if registry == "docker.io" { "registry-1.docker.io".to_owned() } else { registry };
                base.credentials.insert(host, found);
            }
            base.pull_hint = login.hint;
        }
        Ok(base)
    }

    /// Reads the context and passes it to `then`, both on a thread that may block.
    async fn read_context<T: Send + 'static>(
        &self,
        spec: &BuildSpec,
        then: fn(Context) -> Result<T, shipway_context::Error>,
    ) -> Result<T> {
        let what = format!("read {}", spec.source.context);
        let folder = self.folder.clone();
        let spec = spec.clone();
        let reading =
            tokio::task::spawn_blocking(move || Context::read(&folder, &spec.source, &spec.withheld).and_then(then));
        reading.await.cannot(&what)?.cannot(&what)
    }
}

fn build_options(spec: &BuildSpec, tag: &str, destination: Destination<'_>) -> Result<BuildImageOptions> {
    let mut options = BuildImageOptions {
        dockerfile: shipway_context::DOCKERFILE.into(),
        t: Some(tag.to_owned()),
        buildargs: Some(spec.args.clone().into_iter().collect()),
        target: spec.target.clone().unwrap_or_default(),
        labels: None,
        platform: spec.platform.clone().unwrap_or_default(),
        version: BuilderVersion::BuilderBuildKit,
        session: Some(shipway_ops::random_hex(12)?),
        ..Default::default()
    };
    match destination {
        Destination::Here { labels } => options.labels = Some(labels),
        Destination::Elsewhere { platform } => options.platform = spec.platform.as_deref().unwrap_or(platform).into(),
    }
    Ok(options)
}

/// Shows BuildKit's steps and their output, and keeps the last lines for an error.
#[derive(Default)]
struct BuildLog {
    tail: Tail,
    /// The digests of the steps that have started. BuildKit tells of each one several times.
    started: HashSet<String>,
}

impl BuildLog {
    fn show(&mut self, event: Option<BuildInfoAux>, run: &Run<'_>) {
        let Some(BuildInfoAux::BuildKit(status)) = event else { return };
        for step in status.vertexes {
            let is_new = step.started.is_some() && self.started.insert(step.digest);
            if is_new && is_instruction(&step.name) {
                run.progress(&step.name);
                self.tail.push(step.name);
            }
        }
        for log in &status.logs {
            for line in log.msg.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
                let line = String::from_utf8_lossy(line);
                run.log(&line);
                self.tail.push(line.into_owned());
            }
        }
    }
}
