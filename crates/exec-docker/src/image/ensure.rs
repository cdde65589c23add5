//! A tag means the engine's image, which is pulled when it is missing.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{ErrorKind, Executor, Preview, Result, Run};
use shipway_schema::spec::{ImageSpec, op_type, output};
use shipway_schema::{Action, Outputs};

use crate::image::local::{LocalImages, outputs};
use crate::image::pull::Puller;

pub(crate) struct EnsureImage {
    pub images: Arc<LocalImages>,
    pub puller: Arc<Puller>,
}

impl EnsureImage {
    /// The image under its own name, or the name that it was last found under, or the mirror's.
    async fn find(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Option<Outputs>> {
        let recorded = run.recorded_outputs().and_then(|outputs| Some(outputs.get(output::REFERENCE)?.expose()));
        let mirrored = self.puller.mirrored_name(&spec.reference);
        for name in [Some(&spec.reference), recorded.as_ref(), mirrored.as_ref()].into_iter().flatten() {
            let Some(image) = self.images.find(name).await? else { continue };
            // Another name for the same image is no reason to run a job again.
            if let Some(recorded) = &recorded
                && self.images.find(recorded).await?.is_some_and(|same| same.id == image.id)
            {
                return Ok(Some(outputs(recorded, &image.id)));
            }
            return Ok(Some(outputs(name, &image.id)));
        }
        Ok(None)
    }
}

#[async_trait]
impl Executor for EnsureImage {
    type Spec = ImageSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_IMAGE;

    async fn preview(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Preview> {
        if let Some(pinned) = &spec.pinned {
            return self.images.preview_pinned(pinned).await;
        }
        Ok(match self.find(spec, run).await? {
            Some(_) if run.refreshes() => Preview::new(Action::Update).details(["pulled again"]),
            Some(outputs) => Preview::unchanged(outputs),
            None => Preview::new(Action::Create).details(["pulled"]),
        })
    }

    async fn execute(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Outputs> {
        let found = self.find(spec, run).await?;
        let pulling = self.puller.pull(&spec.reference, spec.platform.as_deref(), run);
        let pulled = match run.interruptible(pulling).await {
            Ok(pulled) => pulled,
            Err(error) => {
                if let Some(found) = found
                    && error.kind == ErrorKind::Failed
                {
                    run.warn(format!("{error}; the engine's image is used"), &[]);
                    return Ok(found);
                }
                return Err(error);
            }
        };
        // The image under its own name would hide the mirror's newer one from the next run.
        let is_from_mirror = pulled.name != spec.reference;
        if is_from_mirror && self.images.find(&spec.reference).await?.is_some_and(|own| own.id != pulled.id) {
            run.warn(format!("the engine's own {} is used, and not the mirror's", spec.reference), &[]);
            return Ok(found.unwrap_or_default());
        }
        Ok(self.find(spec, run).await?.unwrap_or_else(|| outputs(&pulled.name, &pulled.id)))
    }
}
