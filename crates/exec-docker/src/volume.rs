//! Creates a volume if it is missing. Its contents are never touched.

use std::sync::Arc;

use async_trait::async_trait;
use bollard::models::{Volume, VolumeCreateRequest};
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_schema::spec::{VolumeSpec, op_type, output};
use shipway_schema::{Action, Detail, Output, Outputs};
use shipway_state::Retention;

use crate::adoption::may_adopt;
use crate::archive::Archive;
use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::options::{self, VolumeOptions};

pub(crate) struct EnsureVolume(pub Arc<Engine>);

fn outputs(volume: &Volume) -> Outputs {
    let instance = volume.labels.get(label::INSTANCE).unwrap_or(&volume.name).as_str();
    [(output::NAME.into(), Output::plain(volume.name.as_str())), (output::INSTANCE.into(), Output::plain(instance))]
        .into()
}

impl EnsureVolume {
    fn is_own(&self, volume: &Volume, run: &Run<'_>) -> bool {
        self.0.names.owns(&volume.labels) || run.recorded_outputs().is_some() && self.0.may_be_own(volume)
    }

    /// The volume of another tool's that is this one's already, or that must be before a new one would hide its data.
    /// A volume's labels cannot change, so only the record tells that it was adopted.
    async fn foreign(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Option<Volume>> {
        let (own, recorded) = (
            self.0.names.volume(&spec.name),
            run.recorded_outputs().and_then(|outputs| outputs.get(output::NAME)).map(Output::expose),
        );
        let name = recorded.or(options::read::<VolumeOptions>(spec.options.as_ref())?
            .adopts
            .filter(|_| may_adopt(run) && !self.0.observed().volumes.contains_key(&own)));
        let Some(name) = name.filter(|name| *name != own) else { return Ok(None) };
        self.0.docker.inspect_volume(&name).await.unless(404).cannot("look for a volume")
    }
}

#[async_trait]
impl Executor for EnsureVolume {
    type Spec = VolumeSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_VOLUME;

    fn retention(&self, _: &VolumeSpec) -> Retention {
        Retention::Data
    }

    async fn preview(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Preview> {
        let (name, wanted) = (self.0.names.volume(&spec.name), options::read::<VolumeOptions>(spec.options.as_ref())?);
        if let Some(theirs) = self.foreign(spec, run).await? {
            if run.recorded_outputs().is_none() {
                self.0.check_is_unshared(&theirs, wanted.compose_project.as_deref()).await?;
            }
            return match (run.recorded_outputs(), run.adopts()) {
                (Some(_), _) => Ok(Preview::unchanged(outputs(&theirs))),
                (None, true) => Ok(Preview::new(Action::Create)
                    .details([format!("adopts {} with its data", theirs.name)])
                    .outputs(outputs(&theirs))),
                (None, false) => Err(Error::refused(format!(
                    "{} has its data in the volume {}, which Shipway did not make",
                    run.op().description,
                    theirs.name
                ))
                .hint("--adopt takes it over with its data; to start empty beside it, use another --name")),
            };
        }
        let found = self.0.observed().volumes.get(&name).cloned();
        self.0.check_owner("volume", &name, found.as_ref().is_none_or(|volume| self.is_own(volume, run)))?;
        let mut preview = match found {
            Some(volume)
                if wanted.driver.is_some_and(|driver| driver != volume.driver)
                    || wanted.driver_opts != volume.options =>
            {
                return Err(Error::refused(format!(
                    "{} holds data, so its driver and its options cannot change",
                    run.op().description
                ))
                .hint("write them as they were, or declare a volume of another name and move the data"));
            }
            // A copy has the data of the instance that was recorded, so nothing has to run on it again.
            Some(volume) if volume.labels.is_empty() => {
                Preview::unchanged(run.recorded_outputs().cloned().unwrap_or_default())
            }
            Some(volume) if run.recorded_outputs().is_some() => Preview::unchanged(outputs(&volume)),
            _ => Preview::new(Action::Create)
                .with(run.was_deployed().then_some(Detail::DataWasLost))
                .outputs([(output::NAME.into(), Output::plain(name))].into()),
        };
        if spec.size.is_some() && run.op().id.is_entry() {
            preview.notes.push("`size` applies to clusters; on Docker a volume grows as it needs to".into());
        }
        Ok(preview)
    }

    async fn execute(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Outputs> {
        if let Some(theirs) = self.foreign(spec, run).await? {
            return Ok(outputs(&theirs));
        }
        let (engine, VolumeOptions { driver, driver_opts, .. }) = (&self.0, options::read(spec.options.as_ref())?);
        let is_plain = driver.is_none() && driver_opts.is_empty();
        let request = VolumeCreateRequest { driver, driver_opts: Some(driver_opts), ..Default::default() };
        let volume = engine.ensure_volume(&engine.names.volume(&spec.name), role::DATA, request).await?;
        // As on a cluster, it starts empty and any user of the image can write to it. Storage from elsewhere keeps its modes.
        if is_plain {
            let open =
                async |writer: &str| engine.upload(writer, "/", Archive::default().folder("volume", 0o777)).await;
            engine.with_scratch(engine.volume_mount(&volume.name, role::DATA, "/volume", false), open).await?;
        }
        Ok(outputs(&volume))
    }

    async fn delete(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<()> {
        let (engine, permit) = (&self.0, run.permit()?);
        let name = match self.foreign(spec, run).await?.filter(|_| run.recorded_outputs().is_some()) {
            Some(adopted) => {
                if let Some(project) = options::read::<VolumeOptions>(spec.options.as_ref())?.compose_project {
                    engine.release_volume(&adopted.name, &project).await?;
                }
                adopted.name
            }
            None => {
                let name = engine.names.volume(&spec.name);
                let found = engine.docker.inspect_volume(&name).await.unless(404).cannot("look for a volume")?;
                if !found.is_some_and(|volume| self.is_own(&volume, run)) {
                    return Ok(());
                }
                name
            }
        };
        // A manual job's last container, or a killed run's, would hold the volume for ever.
        let mut holders = engine.containers().await?;
        holders.retain(|container| !container.is_active() && container.volumes.contains(&name));
        for container in &holders {
            engine.remove_listed(container).await?;
        }
        engine.delete_volume(&name, &permit).await
    }
}
