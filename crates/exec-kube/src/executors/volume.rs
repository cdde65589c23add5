//! A volume is a claim. It is bound when a pod needs it, so nothing waits for that here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_schema::spec::{VolumeSpec, op_type, output};
use shipway_schema::{Action, Detail, Json, Kind, Output, Outputs};
use shipway_state::Retention;

use crate::api::Served;
use crate::api::fields::{is_terminating, name, uid};
use crate::cluster::{LiveReader, MirrorView, Mirrors};
use crate::make::claim;
use crate::objects::{Applier, Deleter, Diff, Differ, Wanted, rejected};
use crate::owner::{ObjectOwner, op_of};
use crate::parts::Parts;

/// A workload among the manifests is removed beside a claim, so its pods get this long to start terminating.
const UNMOUNT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct EnsureVolume {
    owner: Arc<ObjectOwner>,
    mirrors: Arc<Mirrors>,
    reader: Arc<LiveReader>,
    differ: Arc<Differ>,
    applier: Arc<Applier>,
    deleter: Arc<Deleter>,
}

impl EnsureVolume {
    pub fn new(parts: &Parts) -> Self {
        Self {
            owner: parts.owner.clone(),
            mirrors: parts.mirrors.clone(),
            reader: parts.reader.clone(),
            differ: parts.differ.clone(),
            applier: parts.applier.clone(),
            deleter: parts.deleter.clone(),
        }
    }

    fn wanted(&self, spec: &VolumeSpec, run: &Run<'_>) -> Wanted {
        Wanted::at_home(&self.owner, claim(&self.owner, spec), run)
    }

    /// Refuses whatever would lose data.
    async fn safe_diff(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Diff> {
        let volume = &run.op().description;
        let diff = self.differ.diff(wanted, run).await?;
        match &diff {
            Diff::Rejected { failure, .. } => Err(rejected(volume, failure)),
            Diff::Replaced { live, reasons } if !is_terminating(live) => {
                Err(Error::refused(format!("{volume} holds data, and its claim's {}", reasons.join(", ")))
                    .hint("write it as it was, or declare a volume of another name and move the data"))
            }
            Diff::Replaced { live, .. } => match self.reader.pod_that_mounts(live).await? {
                Some(pod) => Err(deleted_while_mounted(volume, &pod)),
                None => Ok(diff),
            },
            _ => Ok(diff),
        }
    }

    /// A deletion cannot be taken back. That of a mounted claim would wait, and take the data when the pod ends.
    async fn await_unmounted(&self, claim: &Json, run: &Run<'_>) -> Result<()> {
        let deadline = Instant::now() + UNMOUNT_TIMEOUT.min(run.timeout());
        while let Some(pod) = self.reader.pod_that_mounts(claim).await? {
            if Instant::now() > deadline {
                let message = format!("cannot delete the claim {}: the pod {pod} has it mounted", name(claim));
                return Err(Error::failed(message).hint("run it again once that pod has ended"));
            }
            run.release_slot();
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }
}

fn deleted_while_mounted(volume: &str, pod: &str) -> Error {
    Error::refused(format!("someone has deleted the claim of {volume}"))
        .note(format!("Its data is there until the pod {pod} stops."))
        .hint("copy the data out, or give its PersistentVolume the reclaim policy Retain, before that pod is deleted")
}

fn outputs(wanted: &Wanted, live: &Json) -> Outputs {
    Outputs::from([
        (output::NAME.into(), Output::plain(name(live))),
        (output::INSTANCE.into(), Output::plain(uid(live))),
        wanted.mark(live),
    ])
}

#[async_trait]
impl Executor for EnsureVolume {
    type Spec = VolumeSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_VOLUME;

    fn retention(&self, _: &VolumeSpec) -> Retention {
        Retention::Data
    }

    async fn preview(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Preview> {
        let wanted = self.wanted(spec, run);
        Ok(match self.safe_diff(&wanted, run).await? {
            Diff::Unchanged(live) => Preview::unchanged(outputs(&wanted, &live)),
            Diff::Changed { live, changes } => Preview::new(Action::Update)
                .details(changes.iter().map(ToString::to_string))
                .outputs(outputs(&wanted, &live)),
            _ => Preview::new(Action::Create)
                .with(run.was_deployed().then_some(Detail::DataWasLost))
                .outputs([(output::NAME.into(), Output::plain(spec.name.as_str()))].into()),
        })
    }

    async fn execute(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Outputs> {
        let wanted = self.wanted(spec, run);
        let diff = self.safe_diff(&wanted, run).await?;
        let live = self.applier.carry_out(&wanted, diff, &run.op().description, run).await?;
        Ok(outputs(&wanted, &live))
    }

    async fn delete(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<()> {
        let served = Served::known("PersistentVolumeClaim");
        // It goes by name and not by op, since the claim of a replaced resource is still marked with the op's old name.
        let live = self.mirrors.find(&served, &self.owner.home, spec.name.as_str(), MirrorView::Own).await?;
        let Some(live) = live.filter(|live| op_of(live).kind() != Some(Kind::Manifests)) else { return Ok(()) };
        let permit = run.permit()?;
        self.await_unmounted(&live, run).await?;
        self.deleter.delete(&served, &live, Some(&permit), run).await
    }
}
