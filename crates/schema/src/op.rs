//! An op: one thing to make true in a target.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::spec::{op_type, output};
use crate::view::{ImageView, JobView, ObjectView, OutputView, ResourceView, ServiceView, VolumeView};
use crate::{Category, Digest, Expr, Json, Need, OpId, Outputs, Site};

/// Plain data. Only the executor registered for its type reads its `spec` as a whole; others have the [views](crate::view).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub id: OpId,
    #[serde(rename = "type")]
    pub op_type: String,
    pub site: Site,
    /// A kind and a name, such as `service api`.
    pub description: String,
    /// Categories that are not complete until this op is. Its ID is always one.
    #[serde(default)]
    pub provides: Vec<Category>,
    #[serde(default)]
    pub after: Vec<After>,
    /// The outputs that `spec` reads. The op starts after their ops are ready.
    #[serde(default)]
    pub needs: Vec<Need>,
    /// The files that `spec` names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Digest>,
    /// Its data may not be deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protect: bool,
    /// It is an object of manifests that have `protect: true`, and so holds data whatever the target shows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_data: bool,
    /// Deleting its data takes the ops that it comes after, so those are remembered while the data is kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletes_by_step: bool,
    /// The op whose data holds this one's, so that deleting both needs no separate step for this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_in: Option<OpId>,
    /// What it makes in the target, where another op may come to make the same. Then this one's is not removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// What it made stays in the target when it is no longer wanted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_pruned: bool,
    /// How long its waits may last, if not the run's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    pub spec: Json,
}

impl Op {
    /// An op on the main site that needs what its spec reads.
    pub fn new(id: OpId, op_type: &str, description: String, spec: impl Serialize) -> Self {
        let spec = json!(spec);
        let mut needs = Vec::new();
        Expr::needs(&spec, &mut needs);
        needs.sort();
        needs.dedup();
        Self {
            id,
            op_type: op_type.to_owned(),
            site: Site::Main,
            description,
            provides: Vec::new(),
            after: Vec::new(),
            needs,
            files: Vec::new(),
            protect: false,
            holds_data: false,
            deletes_by_step: false,
            stored_in: None,
            identity: None,
            never_pruned: false,
            timeout_ms: None,
            spec,
        }
    }

    /// Whether it is a job that runs when it is named or scheduled, and not with a deploy.
    pub fn runs_on_demand(&self) -> bool {
        self.job().is_some_and(|job| job.is_manual() || job.schedule().is_some())
    }

    /// Whether deleting it only drops its record, as for a generated password.
    pub fn is_only_a_record(&self) -> bool {
        self.is_generated_secret() || self.resource().is_some() && !self.deletes_by_step
    }

    pub fn is_generated_secret(&self) -> bool {
        self.op_type == op_type::ENSURE_SECRET
    }

    pub fn is_image(&self) -> bool {
        self.image().is_some()
    }

    pub fn is_build(&self) -> bool {
        self.op_type == op_type::BUILD_IMAGE
    }

    fn spec_of(&self, op_type: &str) -> Option<&Json> {
        (self.op_type == op_type).then_some(&self.spec)
    }

    pub fn service(&self) -> Option<ServiceView<'_>> {
        self.spec_of(op_type::ENSURE_SERVICE).map(ServiceView)
    }

    pub fn job(&self) -> Option<JobView<'_>> {
        self.spec_of(op_type::RUN_JOB).map(JobView)
    }

    pub fn volume(&self) -> Option<VolumeView<'_>> {
        self.spec_of(op_type::ENSURE_VOLUME).map(VolumeView)
    }

    pub fn image(&self) -> Option<ImageView<'_>> {
        self.spec_of(op_type::ENSURE_IMAGE).or_else(|| self.spec_of(op_type::BUILD_IMAGE)).map(ImageView)
    }

    pub fn resource(&self) -> Option<ResourceView<'_>> {
        self.spec_of(op_type::INVOKE_PROVIDER).map(ResourceView)
    }

    pub fn output(&self) -> Option<OutputView<'_>> {
        self.spec_of(op_type::CAPTURE_OUTPUT).map(OutputView)
    }

    pub fn object(&self) -> Option<ObjectView<'_>> {
        self.spec_of(op_type::APPLY_OBJECT).map(ObjectView)
    }

    /// The replicas that `spec`, which is one that this service or object has had, asks for.
    pub fn replicas_in(&self, spec: &Json) -> Option<u64> {
        if self.object().is_some() { ObjectView(spec).replicas() } else { ServiceView(spec).replicas() }
    }

    /// Makes an image's op stand for the image that gave `outputs`.
    pub fn pin(&mut self, outputs: &Outputs) {
        if self.is_image()
            && let Some(reference) = outputs.get(output::REFERENCE)
            && let Some(id) = outputs.get(output::ID)
        {
            self.spec["pinned"] = json!({ "reference": reference.value, "id": id.value });
        }
    }

    /// Sets [`ObjectSpec::never_replaced`](crate::manifest::ObjectSpec::never_replaced), if it applies an object.
    pub fn forbid_replacing(&mut self) {
        if self.object().is_some() {
            self.spec["never_replaced"] = true.into();
        }
    }

    /// Sets [`ObjectSpec::kind_may_change`](crate::manifest::ObjectSpec::kind_may_change), if it applies an object.
    pub fn expect_kind_to_change(&mut self) {
        if self.object().is_some() {
            self.spec["kind_may_change"] = true.into();
        }
    }
}

/// How far an op has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Applied,
    Ready,
}

/// An op starts once every op that provides `category` has reached `stage`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct After {
    pub category: Category,
    pub stage: Stage,
    #[serde(default, skip_serializing_if = "Tie::is_need")]
    pub tie: Tie,
}

/// What an [`After`] means for the op that has it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tie {
    /// It cannot do without the category, so a narrowed run takes that along.
    #[default]
    Need,
    /// It only starts later, in a run that has both.
    Order,
    /// It starts regardless, and only its wait for readiness begins later.
    Wait,
}

impl Tie {
    fn is_need(&self) -> bool {
        *self == Self::Need
    }
}

impl After {
    pub fn ready(category: impl Into<Category>) -> Self {
        Self { category: category.into(), stage: Stage::Ready, tie: Tie::Need }
    }

    pub fn new(category: impl Into<Category>, stage: Stage, tie: Tie) -> Self {
        Self { category: category.into(), stage, tie }
    }
}
