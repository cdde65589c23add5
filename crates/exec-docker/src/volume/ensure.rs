//! Creates a volume if it is missing. Its contents are never touched.

use std::sync::Arc;

use async_trait::async_trait;
use bollard::models::{Volume, VolumeCreateRequest};
use shipway_exec::{Error, Executor, Permit, Preview, Result, Run};
use shipway_schema::spec::{VolumeSpec, op_type, output};
use shipway_schema::{Action, Detail, Output, Outputs};
use shipway_state::Retention;

use crate::compose::adoption::{Adoption, may_adopt};
use crate::engine::archive::Archive;
use crate::engine::body::{Access, volume_mount};
use crate::engine::containers::Containers;
use crate::engine::transfer::Transfer;
use crate::engine::volumes::Volumes;
use crate::names::{Names, ObjectKind, label, not_owned, role};
use crate::observe::lister::Lister;
use crate::observe::snapshot::Snapshot;
use crate::options::VolumeOptions;
use crate::state::scratch::Scratch;

pub(crate) struct EnsureVolume {
    pub volumes: Arc<Volumes>,
    pub containers: Arc<Containers>,
    pub transfer: Arc<Transfer>,
    pub scratch: Arc<Scratch>,
    pub adoption: Arc<Adoption>,
    pub lister: Arc<Lister>,
    pub snapshot: Arc<Snapshot>,
    pub names: Arc<Names>,
}

fn outputs(volume: &Volume) -> Outputs {
    let instance = volume.labels.get(label::INSTANCE).unwrap_or(&volume.name).as_str();
    [(output::NAME.into(), Output::plain(volume.name.as_str())), (output::INSTANCE.into(), Output::plain(instance))]
        .into()
}

impl EnsureVolume {
    fn is_owned(&self, volume: &Volume, run: &Run<'_>) -> bool {
        if run.recorded_outputs().is_some() {
            self.names.may_own(&volume.labels)
        } else {
            self.names.owns(&volume.labels)
        }
    }

    /// The volume of another tool's that is this one's already, or that must be before a new one would hide its data.
    /// A volume's labels cannot change, so only the record tells that it was adopted.
    async fn find_foreign(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Option<Volume>> {
        let own = self.names.volume(&spec.name);
        let recorded = run.recorded_outputs().and_then(|outputs| outputs.get(output::NAME)).map(Output::expose);
        let options = VolumeOptions::of(spec)?;
        let can_adopt = may_adopt(run) && !self.snapshot.lock().volumes.contains_key(&own);
        let to_adopt = if can_adopt { options.adopts } else { None };
        match recorded.or(to_adopt) {
            Some(name) if name != own => self.volumes.find(&name).await,
            _ => Ok(None),
        }
    }

    async fn preview_foreign(&self, volume: &Volume, wanted: &VolumeOptions, run: &Run<'_>) -> Result<Preview> {
        if run.recorded_outputs().is_some() {
            return Ok(Preview::unchanged(outputs(volume)));
        }
        self.adoption.check_is_unshared(volume, wanted.compose_project.as_deref()).await?;
        let name = &volume.name;
        if !run.adopts() {
            let message =
                format!("{} has its data in the volume {name}, which Shipway did not make", run.op().description);
            return Err(Error::refused(message)
                .hint("--adopt takes it over with its data; to start empty beside it, use another --name"));
        }
        Ok(Preview::new(Action::Create).details([format!("adopts {name} with its data")]).outputs(outputs(volume)))
    }

    fn preview_own(&self, name: String, wanted: &VolumeOptions, run: &Run<'_>) -> Result<Preview> {
        let found = self.snapshot.lock().volumes.get(&name).cloned();
        if let Some(volume) = found {
            if !self.is_owned(&volume, run) {
                return Err(not_owned(ObjectKind::Volume, &name));
            }
            let has_other_driver = wanted.driver.as_ref().is_some_and(|driver| *driver != volume.driver);
            if has_other_driver || wanted.driver_opts != volume.options {
                let message =
                    format!("{} holds data, so its driver and its options cannot change", run.op().description);
                return Err(Error::refused(message)
                    .hint("write them as they were, or declare a volume of another name and move the data"));
            }
            if let Some(recorded) = run.recorded_outputs() {
                // A copy has the data of the instance that was recorded, so nothing has to run on it again.
                let is_copy = volume.labels.is_empty();
                return Ok(Preview::unchanged(if is_copy { recorded.clone() } else { outputs(&volume) }));
            }
        }
        Ok(Preview::new(Action::Create)
            .with(run.was_deployed().then_some(Detail::DataWasLost))
            .outputs([(output::NAME.into(), Output::plain(name))].into()))
    }

    /// As on a cluster, a new volume starts empty and any user of the image can write to it.
    async fn open_to_all(&self, name: &str) -> Result<()> {
        let mount = volume_mount(&self.names, name, role::DATA, "/volume", Access::ReadWrite);
        let open =
            async |writer: &str| self.transfer.upload(writer, "/", Archive::default().folder("volume", 0o777)).await;
        self.scratch.with(mount, open).await
    }

    async fn delete_with_holders(&self, name: &str, permit: &Permit) -> Result<()> {
        // A manual job's last container, or a killed run's, would hold the volume for ever.
        for container in self.lister.containers().await? {
            if !container.is_active() && container.volumes.iter().any(|held| held == name) {
                self.containers.remove(&container.id, container.removal()).await?;
            }
        }
        self.volumes.delete_data(name, permit).await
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
        let wanted = VolumeOptions::of(spec)?;
        if let Some(foreign) = self.find_foreign(spec, run).await? {
            return self.preview_foreign(&foreign, &wanted, run).await;
        }
        let mut preview = self.preview_own(self.names.volume(&spec.name), &wanted, run)?;
        if spec.size.is_some() && run.op().id.is_entry() {
            preview.notes.push("`size` applies to clusters; on Docker a volume grows as it needs to".into());
        }
        Ok(preview)
    }

    async fn execute(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Outputs> {
        if let Some(foreign) = self.find_foreign(spec, run).await? {
            return Ok(outputs(&foreign));
        }
        let VolumeOptions { driver, driver_opts, .. } = VolumeOptions::of(spec)?;
        let is_plain = driver.is_none() && driver_opts.is_empty();
        let name = self.names.volume(&spec.name);
        let request = VolumeCreateRequest { driver, driver_opts: Some(driver_opts), ..Default::default() };
        let volume = self.volumes.ensure(&name, role::DATA, request).await?;
        self.snapshot.lock().volumes.insert(name, volume.clone());
        // Storage from elsewhere keeps its modes.
        if is_plain {
            self.open_to_all(&volume.name).await?;
        }
        Ok(outputs(&volume))
    }

    async fn delete(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<()> {
        let permit = run.permit()?;
        if let Some(adopted) = self.find_foreign(spec, run).await?
            && run.recorded_outputs().is_some()
        {
            if let Some(project) = VolumeOptions::of(spec)?.compose_project {
                self.adoption.release_volume(&adopted.name, &project).await?;
            }
            return self.delete_with_holders(&adopted.name, &permit).await;
        }
        let name = self.names.volume(&spec.name);
        match self.volumes.find(&name).await? {
            Some(volume) if self.is_owned(&volume, run) => self.delete_with_holders(&name, &permit).await,
            _ => Ok(()),
        }
    }
}
