//! An op, and the order among ops.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;
use shipway_graph::{Builder, Order};

use crate::spec::{op_type, output};
use crate::{Digest, Expr, Json, OpId, Secret};

/// One thing to make true in a target. Only the executor registered for its type reads its `spec`.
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
    pub provides: Vec<String>,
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
}

impl Op {
    pub fn is_image(&self) -> bool {
        [op_type::ENSURE_IMAGE, op_type::BUILD_IMAGE].contains(&self.op_type.as_str())
    }

    /// Whether it is a job that runs when it is named or scheduled, and not with a deploy.
    pub fn runs_on_demand(&self) -> bool {
        self.op_type == op_type::RUN_JOB && (self.spec["manual"] == true || !self.spec["schedule"].is_null())
    }

    /// Whether deleting it only drops its record, as for a generated password.
    pub fn is_only_a_record(&self) -> bool {
        self.op_type == op_type::ENSURE_SECRET || self.op_type == op_type::INVOKE_PROVIDER && !self.deletes_by_step
    }

    /// The Kubernetes object that it applies, if it applies one.
    pub fn object(&self) -> Option<&Json> {
        (self.op_type == op_type::APPLY_OBJECT).then(|| &self.spec["object"])
    }

    /// Makes an image's op stand for the image that gave `outputs`.
    pub fn pin(&mut self, outputs: &Outputs) {
        if let Some((reference, id)) =
            outputs.get(output::REFERENCE).zip(outputs.get(output::ID)).filter(|_| self.is_image())
        {
            self.spec["pinned"] = json!({ "reference": reference.value, "id": id.value });
        }
    }
}

/// Where an op runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Site {
    /// The target, which also holds the state.
    Main,
    /// A second cluster.
    Infra,
    /// The local Docker engine.
    Builder,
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
    pub category: String,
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
    pub fn ready(category: impl fmt::Display) -> Self {
        Self { category: category.to_string(), stage: Stage::Ready, tie: Tie::Need }
    }

    pub fn new(category: impl fmt::Display, stage: Stage, tie: Tie) -> Self {
        Self { category: category.to_string(), stage, tie }
    }
}

/// An output of another op.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    pub op: OpId,
    pub name: String,
}

/// A value that an op gives to others.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub value: Json,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub secret: bool,
}

pub type Outputs = BTreeMap<String, Output>;

impl Output {
    pub fn plain(value: impl Into<Json>) -> Self {
        Self { value: value.into(), secret: false }
    }

    pub fn secret(value: impl Into<Json>) -> Self {
        Self { value: value.into(), secret: true }
    }

    /// The value as text, secret or not.
    pub fn expose(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned)
    }

    /// The value as it stands in a resolved spec.
    pub fn to_resolved(&self) -> Json {
        if self.secret { json!({ "$hidden": self.value }) } else { crate::escape(self.value.clone()) }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.secret { f.write_str(Secret::MASK) } else { write!(f, "{}", self.value) }
    }
}

/// The order of a list of ops. Each op is two nodes, one for each [`Stage`].
#[derive(Debug, Clone)]
pub struct OpOrder(pub Order);

impl OpOrder {
    /// Orders `ops`, or gives cycles as the positions of their ops. What is not among `ops` blocks nothing.
    pub fn new(ops: &[&Op]) -> Result<Self, Vec<Vec<usize>>> {
        Self::without(ops, &[], Tie::Wait)
    }

    /// Orders ops by what they need alone.
    pub fn of_needs(ops: &[&Op]) -> Self {
        Self::without(ops, &[], Tie::Need).unwrap_or_else(|_| Self::of_recorded(ops))
    }

    /// Orders recorded ops. They may come from different revisions, which may disagree: a cycle is cut, not refused.
    pub fn of_recorded(ops: &[&Op]) -> Self {
        let mut unordered = Vec::new();
        loop {
            match Self::without(ops, &unordered, Tie::Order) {
                Ok(order) => return order,
                Err(cycles) => unordered.extend(cycles.iter().filter_map(|cycle| cycle.first())),
            }
        }
    }

    fn without(ops: &[&Op], unordered: &[usize], loosest: Tie) -> Result<Self, Vec<Vec<usize>>> {
        let mut builder = Builder::new(ops.len() * 2);
        for (index, op) in ops.iter().enumerate() {
            let start = Self::node(index, Stage::Applied);
            builder.follows(Self::node(index, Stage::Ready), start);
            for category in op.provides.iter().map(String::as_str).chain([op.id.as_str()]) {
                for stage in [Stage::Applied, Stage::Ready] {
                    builder.provides(Self::node(index, stage), (category, stage));
                }
            }
            if !unordered.contains(&index) {
                for after in op.after.iter().filter(|after| after.tie <= loosest) {
                    let held = if after.tie == Tie::Wait { Self::node(index, Stage::Ready) } else { start };
                    builder.after(held, (&after.category, after.stage));
                }
                op.needs.iter().for_each(|need| builder.after(start, (need.op.as_str(), Stage::Ready)));
            }
        }
        builder.build().map(Self).map_err(|cycles| {
            let starts = |nodes: Vec<usize>| nodes.into_iter().filter(|node| node % 2 == 0).map(|node| node / 2);
            cycles.into_iter().map(|cycle| starts(cycle.0).collect()).collect()
        })
    }

    pub fn node(op: usize, stage: Stage) -> usize {
        op * 2 + usize::from(stage == Stage::Ready)
    }

    pub fn op(node: usize) -> (usize, Stage) {
        (node / 2, if node.is_multiple_of(2) { Stage::Applied } else { Stage::Ready })
    }

    /// The ops' positions, each after those that it waits for.
    pub fn sorted(&self) -> Vec<usize> {
        let nodes = self.0.sorted().into_iter().map(Self::op);
        nodes.filter(|(_, stage)| *stage == Stage::Applied).map(|(op, _)| op).collect()
    }

    /// The ops that `op` waits for directly.
    pub fn predecessors(&self, op: usize) -> Vec<usize> {
        let mut ops: Vec<_> = self.0.predecessors(Self::node(op, Stage::Applied)).iter().map(|node| node / 2).collect();
        ops.dedup();
        ops
    }

    /// Marks `ops` and all that they wait for.
    pub fn with_ancestors(&self, ops: impl IntoIterator<Item = usize>) -> Vec<bool> {
        Self::per_op(&self.0.with_ancestors(ops.into_iter().map(|op| Self::node(op, Stage::Applied))))
    }

    /// Marks `ops` and all that wait for them.
    pub fn with_descendants(&self, ops: impl IntoIterator<Item = usize>) -> Vec<bool> {
        Self::per_op(&self.0.with_descendants(ops.into_iter().map(|op| Self::node(op, Stage::Applied))))
    }

    fn per_op(nodes: &[bool]) -> Vec<bool> {
        nodes.iter().step_by(2).copied().collect()
    }
}
