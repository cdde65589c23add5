//! A volume is a claim. It is bound when a pod needs it, so nothing waits for that here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use shipway_exec::{Error, Executor, Permit, Preview, Result, Run};
use shipway_schema::spec::{VolumeSpec, op_type, output};
use shipway_schema::{Action, Detail, Json, Kind, Output, Outputs};
use shipway_state::Retention;

use crate::api::{is_leaving, name, namespace, uid};
use crate::apply::rejected;
use crate::cluster::{Cluster, op_of};
use crate::kinds::Served;
use crate::mirror::View;
use crate::pods::{claims_of, has_ended};
use crate::verdict::{Verdict, Wanted};
use crate::workloads::claim;

pub(crate) struct EnsureVolume(pub Arc<Cluster>);

fn outputs(wanted: &Wanted, live: &Json) -> Outputs {
    [
        (output::NAME.into(), Output::plain(name(live))),
        (output::INSTANCE.into(), Output::plain(uid(live))),
        wanted.mark(live),
    ]
    .into()
}

impl EnsureVolume {
    async fn judge(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<(Wanted, Verdict)> {
        let wanted = Wanted::at_home(&self.0.owner, claim(&self.0.owner, spec), run);
        match self.0.verdict(&wanted, run).await? {
            Verdict::Rejected(_, failure) => Err(rejected(&run.op().description, &failure)),
            Verdict::Immutable(live, why) if !is_leaving(&live) => {
                let error =
                    Error::refused(format!("{} holds data, and its claim's {}", run.op().description, why.join(", ")));
                Err(error.hint("write it as it was, or declare a volume of another name and move the data"))
            }
            Verdict::Immutable(live, _) if let Some(pod) = self.0.user_of(&live).await? => {
                let message = format!("someone has deleted the claim of {}", run.op().description);
                Err(Error::refused(message).note(format!("Its data is there until the pod {pod} stops.")).hint(
                    "copy the data out, or give its PersistentVolume the reclaim policy Retain, before that pod is deleted",
                ))
            }
            verdict => Ok((wanted, verdict)),
        }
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
        Ok(match self.judge(spec, run).await? {
            (wanted, Verdict::Unchanged(live)) => Preview::unchanged(outputs(&wanted, &live)),
            (wanted, Verdict::Changed(live, details)) => {
                Preview::new(Action::Update).details(details).outputs(outputs(&wanted, &live))
            }
            _ => Preview::new(Action::Create)
                .with(run.was_deployed().then_some(Detail::DataWasLost))
                .outputs([(output::NAME.into(), Output::plain(spec.name.as_str()))].into()),
        })
    }

    async fn execute(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<Outputs> {
        let (wanted, verdict) = self.judge(spec, run).await?;
        Ok(outputs(&wanted, &*self.0.carry_out(&wanted, verdict, &run.op().description, run).await?))
    }

    async fn delete(&self, spec: &VolumeSpec, run: &Run<'_>) -> Result<()> {
        let served = Served::known("PersistentVolumeClaim");
        // Not by its op, which a claim of a replaced resource still has under the old name.
        let live = self.0.find(&served, &self.0.owner.home, spec.name.as_str(), View::Own).await?;
        match live.filter(|live| op_of(live).kind() != Some(Kind::Manifests)) {
            Some(live) => self.0.delete_claim(&live, &run.permit()?, run).await,
            None => Ok(()),
        }
    }
}

impl Cluster {
    /// The name of a pod that has the claim mounted, and is not about to go.
    pub async fn user_of(&self, claim: &Json) -> Result<Option<String>> {
        let pods = self.pods_now(namespace(claim), "").await?;
        let user = pods
            .iter()
            .find(|pod| !is_leaving(pod) && !has_ended(pod) && claims_of(&pod["spec"]).any(|it| it == name(claim)));
        Ok(user.map(|pod| name(pod).to_owned()))
    }

    /// A deletion cannot be taken back. Of a claim that is in use, it would wait unseen and strike when the pod ends.
    pub async fn delete_claim(&self, claim: &Json, permit: &Permit, run: &Run<'_>) -> Result<()> {
        // A workload among the manifests is removed beside it, so its pods get a while to start leaving.
        let deadline = Instant::now() + Duration::from_secs(10).min(run.timeout());
        while let Some(pod) = self.user_of(claim).await? {
            if Instant::now() > deadline {
                return Err(Error::failed(format!(
                    "cannot delete the claim {}: the pod {pod} has it mounted",
                    name(claim)
                ))
                .hint("run it again once that pod has ended"));
            }
            run.release_slot();
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.delete(&Served::known("PersistentVolumeClaim"), claim, Some(permit), run).await
    }
}
