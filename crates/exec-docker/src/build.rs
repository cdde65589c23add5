//! Builds an image with BuildKit. Its tag is the build's identity, so any machine can tell that it is there.

use std::collections::{HashMap, HashSet};
use std::io::BufWriter;
use std::sync::Arc;

use async_trait::async_trait;
use bollard::auth::DockerCredentials;
use bollard::models::BuildInfoAux;
use bollard::query_parameters::{BuildImageOptions, BuilderVersion, RemoveImageOptions};
use futures::StreamExt;
use shipway_context::Context;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_ops::lines::Tail;
use shipway_schema::spec::{BuildSpec, op_type};
use shipway_schema::{Action, Outputs};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::engine::{DockerResult, Engine};
use crate::image::outputs;
use shipway_registry::{Reference, login};

/// An old image is swept once nothing uses it, so this needs no `delete`.
pub(crate) struct BuildImage(pub Arc<Engine>);

impl BuildImage {
    /// The image's name, and its identity.
    fn tag(&self, spec: &BuildSpec) -> (String, String) {
        let identity = spec.identity(self.0.info.architecture.as_deref().unwrap_or_default());
        (self.0.names.image(&format!("build/{}", spec.name), identity.short(12)), identity.to_string())
    }

    /// The Dockerfile with mirrors in place, and the credentials for the images that it names.
    async fn sources(
        &self,
        spec: &BuildSpec,
        written: &str,
        run: &Run<'_>,
    ) -> Result<(String, HashMap<String, DockerCredentials>, String)> {
        let (mut dockerfile, mut registries) = (written.to_owned(), HashSet::new());
        for (bytes, image) in crate::dockerfile::images(written, &spec.args).into_iter().rev() {
            let mut source = Reference::parse(&image);
            if let Some(mirrored) = source.mirrored(&self.0.mirrors)
                && self.0.local_image(&image).await?.is_none()
            {
                dockerfile.replace_range(bytes, &mirrored.to_string());
                source = mirrored;
            }
            registries.insert(source.registry);
        }
        let (mut credentials, mut hint) = (HashMap::new(), String::new());
        for registry in registries {
            let login = login(&registry).await;
            let found = crate::image::credentials(&login);
            found.iter().flat_map(|found| &found.password).for_each(|password| run.keep_secret(password));
            // BuildKit asks by the host that it connects to.
            credentials.extend(found.map(|found| {
                (if registry == "docker.io" { "registry-1.docker.io".to_owned() } else { registry }, found)
            }));
            hint = login.hint;
        }
        Ok((dockerfile, credentials, hint))
    }

    /// Builds for this engine, or else for `platform`, as an image that is not the deployment's to sweep.
    pub async fn build(&self, spec: &BuildSpec, tag: &str, platform: Option<&str>, run: &Run<'_>) -> Result<()> {
        run.interruptible(self.send(spec, tag, platform, run)).await?;
        self.0.images.remove(tag);
        // The tag would stand for files that the image does not have.
        if read_context(&self.0, spec, |context| context.digest()).await? != spec.content {
            self.0
                .changing_slowly()
                .await?
                .remove_image(tag, None::<RemoveImageOptions>, None)
                .await
                .cannot("remove an image")?;
            return Err(Error::failed(format!("files in {} changed while it was built", spec.source.context))
                .hint("run it again; list files that keep changing, such as logs, in .dockerignore"));
        }
        Ok(())
    }

    async fn send(&self, spec: &BuildSpec, tag: &str, platform: Option<&str>, run: &Run<'_>) -> Result<()> {
        let (engine, what) = (&self.0, format!("build {}", spec.source.context));
        let context = Arc::new(read_context(engine, spec, Ok).await?);
        let (dockerfile, credentials, pull_hint) = self.sources(spec, context.dockerfile(), run).await?;
        let (writer, reader) = tokio::io::duplex(1 << 20);
        let packing = tokio::task::spawn_blocking(move || {
            context.write_archive(&dockerfile, BufWriter::new(SyncIoBridge::new(writer)))
        });
        let options = BuildImageOptions {
            dockerfile: shipway_context::DOCKERFILE.into(),
            t: Some(tag.to_owned()),
            buildargs: Some(spec.args.clone().into_iter().collect()),
            target: spec.target.clone().unwrap_or_default(),
            labels: platform.is_none().then(|| engine.names.owner_labels()),
            platform: spec.platform.as_deref().or(platform).unwrap_or_default().to_owned(),
            version: BuilderVersion::BuilderBuildKit,
            session: Some(shipway_ops::random_hex(12)?),
            ..Default::default()
        };
        let body = bollard::body_try_stream(ReaderStream::with_capacity(reader, 1 << 16));
        let mut events = engine.patient.build_image(options, Some(credentials), Some(body));
        let (mut tail, mut seen) = (Tail::default(), HashSet::new());
        run.progress("sending the context");
        while let Some(event) = events.next().await {
            let event = event.cannot(&what).map_err(|error| {
                let is_pull = ["load cache key", "load metadata", "resolve source", "pull access", "manifest"]
                    .iter()
                    .any(|sign| error.message.contains(sign));
                let error = error.with_log(tail.lines());
                if is_pull && !pull_hint.is_empty() { error.hint(&pull_hint) } else { error }
            })?;
            let Some(BuildInfoAux::BuildKit(status)) = event.aux else { continue };
            let steps =
                status.vertexes.into_iter().filter(|step| step.started.is_some() && seen.insert(step.digest.clone()));
            for step in steps.filter(|step| step.name.starts_with('[') && !step.name.starts_with("[internal]")) {
                run.progress(&step.name);
                tail.push(step.name);
            }
            for line in
                status.logs.iter().flat_map(|log| log.msg.split(|&byte| byte == b'\n')).filter(|line| !line.is_empty())
            {
                let line = String::from_utf8_lossy(line);
                run.log(&line);
                tail.push(line.into_owned());
            }
        }
        shipway_exec::ResultExt::cannot(shipway_exec::ResultExt::cannot(packing.await, &what)?, &what)
    }
}

async fn read_context<T: Send + 'static>(
    engine: &Engine,
    spec: &BuildSpec,
    then: fn(Context) -> Result<T, shipway_context::Error>,
) -> Result<T> {
    use shipway_exec::ResultExt;
    let (folder, read) = (engine.folder.clone(), spec.clone());
    let reading =
        tokio::task::spawn_blocking(move || Context::read(&folder, &read.source, &read.withheld).and_then(then));
    let what = format!("read {}", spec.source.context);
    ResultExt::cannot(ResultExt::cannot(reading.await, &what)?, &what)
}

#[async_trait]
impl Executor for BuildImage {
    type Spec = BuildSpec;
    const OP_TYPE: &'static str = op_type::BUILD_IMAGE;

    async fn preview(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Preview> {
        if let Some(pinned) = &spec.pinned {
            return self.0.pinned(pinned).await;
        }
        let (tag, identity) = self.tag(spec);
        let preview = match (self.0.local_image(&tag).await?, run.was_deployed()) {
            (Some(_), _) => Preview::new(Action::None),
            (None, true) if run.differences().is_empty() => {
                Preview::new(Action::Update).details(["its image was removed"])
            }
            (None, true) => Preview::new(Action::Update).details(["its files changed"]),
            (None, false) => Preview::new(Action::Create),
        };
        Ok(preview.outputs(outputs(&tag, &identity)))
    }

    async fn execute(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Outputs> {
        let (tag, identity) = self.tag(spec);
        self.build(spec, &tag, None, run).await?;
        Ok(outputs(&tag, &identity))
    }
}
