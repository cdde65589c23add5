//! Runs a provider's `prepare` step, with no network and a read-only root. It leaves nothing in the engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{Mount, MountType};
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_ops::{checked_result, random_hex};
use shipway_schema::spec::{ContainerSpec, PrepareSpec, op_type, output};
use shipway_schema::{Action, Output, Outputs};

use crate::archive::Archive;
use crate::container::PodFiles;
use crate::engine::{DockerResult, Engine};
use crate::names::role;

pub(crate) struct PrepareProvider(pub Arc<Engine>);

const FOLDER: &str = "/shipway/step";

/// For each folder, the files to put in it. The engine writes into a read-only container only where it has a volume.
fn uploads(spec: &PrepareSpec, run: &Run<'_>) -> Result<BTreeMap<String, Archive>> {
    let mut uploads = BTreeMap::<_, Archive>::new();
    uploads.entry("/shipway".to_owned()).or_default().folder("step", 0o777).file(
        "step/request.json",
        0o444,
        spec.request.as_str(),
    );
    let container = &spec.step.container;
    let mut files: Vec<_> =
        container.texts.iter().map(|(path, text)| (path, "", 0o444, text.expose().as_bytes())).collect();
    for (path, tree) in &container.files {
        for (below, file) in tree.files() {
            files.push((path, below, if file.executable { 0o555 } else { 0o444 }, &run.file(&file.digest)?.0));
        }
    }
    for (path, below, mode, bytes) in files {
        let (folder, name) =
            if below.is_empty() { path.rsplit_once('/').unwrap_or_default() } else { (path.as_str(), below) };
        if folder.is_empty() {
            return Err(
                Error::refused(format!("a `prepare` step cannot mount a file at {path}")).hint("mount it in a folder")
            );
        }
        let archive = uploads.entry(folder.to_owned()).or_default();
        for (end, _) in name.match_indices('/') {
            archive.folder(&name[..end], 0o755);
        }
        archive.file(name, mode, bytes);
    }
    Ok(uploads)
}

#[async_trait]
impl Executor for PrepareProvider {
    type Spec = PrepareSpec;
    const OP_TYPE: &'static str = op_type::PREPARE_PROVIDER;

    async fn preview(&self, _: &PrepareSpec, _: &Run<'_>) -> Result<Preview> {
        Ok(Preview::new(Action::Create))
    }

    async fn execute(&self, spec: &PrepareSpec, run: &Run<'_>) -> Result<Outputs> {
        let (engine, title, uploads) =
            (&self.0, format!("the prepare step of resource {:?}", spec.name.as_str()), uploads(spec, run)?);
        // A block could give it a bind mount or privileges.
        let bare = ContainerSpec {
            files: BTreeMap::new(),
            texts: BTreeMap::new(),
            temporary: Default::default(),
            options: None,
            ..spec.step.container.clone()
        };
        let mut body = engine.container_body(&bare, engine.names.labels(role::STEP), &mut PodFiles::new(""), run)?;
        let result = format!("{FOLDER}/result.json");
        body.env
            .get_or_insert_default()
            .extend([format!("SHIPWAY_REQUEST={FOLDER}/request.json"), format!("SHIPWAY_RESULT={result}")]);
        let host = body.host_config.get_or_insert_default();
        (host.network_mode, host.readonly_rootfs) = (Some("none".into()), Some(true));
        host.tmpfs = Some(
            spec.step
                .container
                .temporary
                .iter()
                .map(String::as_str)
                .chain(["/tmp"])
                .filter(|path| !uploads.contains_key(*path))
                .map(|path| (path.to_owned(), "exec".to_owned()))
                .collect(),
        );
        host.mounts = Some(
            uploads
                .keys()
                .map(|folder| Mount {
                    typ: Some(MountType::VOLUME),
                    target: Some(folder.clone()),
                    ..Default::default()
                })
                .collect(),
        );

        let name = engine.names.pod(&spec.name, 0, &format!("prepare-{}", random_hex(4)?));
        let id = engine.create(&name, body).await.cannot(format!("create {title}"))?;
        let outcome = async {
            for (folder, archive) in &uploads {
                engine.upload(&id, folder, archive).await?;
            }
            engine.start(&id).await.cannot(format!("start {title}"))?;
            let timeout = spec.step.timeout_ms.map_or(run.timeout(), Duration::from_millis);
            let log = engine.complete(&id, &title, timeout, &|line| run.log(line), run).await.into_result()?;
            let written = engine.download_result(&id, &result).await?;
            checked_result(written.as_deref()).map_err(|why| Error::failed(format!("{title} {why}")).with_log(log))
        };
        let outcome = outcome.await;
        engine.remove_one_off(&id).await?;
        Ok([(output::VALUE.into(), Output::plain(outcome?))].into())
    }
}
