//! All that a run is given.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::Settings;
use shipway_schema::{Blobs, Goal, Name, Op, OpId, SecretValues};
use shipway_state::{Command, State};

use crate::{Approval, Deployed, Failure};

/// What a deployment should be after a run.
#[derive(Clone)]
pub struct Desired {
    /// For `down`, they only tell what is protected.
    pub ops: Arc<dyn Declare>,
    /// The files that the ops name.
    pub files: Blobs,
    pub secrets: SecretValues,
    pub goal: Goal,
    /// The ID that each renamed entry has now, by its earlier one.
    pub renames: BTreeMap<OpId, OpId>,
    /// The entries of `manifests` that have `protect: true`, as `KIND.NAME`. Under `down` they have no ops.
    pub protected_manifests: BTreeSet<String>,
    /// The packages that have something to deploy.
    pub packages: Vec<Name>,
    /// Shown with the plan.
    pub notes: Vec<Note>,
    /// The stack's folder, if it is known.
    pub folder: Option<PathBuf>,
    /// What the history calls the run.
    pub command: Command,
    pub commit: Option<String>,
    /// Of a saved plan: what the run may not go beyond.
    pub approval: Option<Approval>,
}

impl Desired {
    /// With no files and no secrets.
    pub fn new(ops: impl Declare + 'static, goal: Goal) -> Self {
        let mut words = vec!["up"];
        words.extend(goal.names.iter().map(String::as_str));
        let command = if goal.down { Command::Down } else { Command::Other(words.join(" ")) };
        Self {
            ops: Arc::new(ops),
            files: Blobs::new(),
            secrets: SecretValues::new(),
            goal,
            renames: BTreeMap::new(),
            protected_manifests: BTreeSet::new(),
            packages: Vec::new(),
            notes: Vec::new(),
            folder: None,
            command,
            commit: None,
            approval: None,
        }
    }

    /// The same with these very ops.
    pub fn with_ops(self, ops: Vec<Op>) -> Self {
        Self { ops: Arc::new(ops), ..self }
    }

    /// Lets `adjust` have the last word on each op.
    pub fn adjusted(self, adjust: impl Fn(&mut Op) + Send + Sync + 'static) -> Self {
        Self { ops: Arc::new(Adjusted { ops: self.ops, adjust }), ..self }
    }
}

/// Something that the user should know of a plan, and that changes nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    /// An entry's description, or a place in a file.
    pub about: String,
    pub text: String,
}

impl Note {
    pub fn new(about: impl Into<String>, text: impl Into<String>) -> Self {
        Self { about: about.into(), text: text.into() }
    }
}

/// Gives the ops to deploy. It is asked each time that a run plans, also under the lock, so the ops may depend on what
/// the deployment holds: its state, the results of `prepare` steps, or anything that its backend can tell.
#[async_trait(?Send)]
pub trait Declare: Send + Sync {
    /// Each op comes after those that it waits for.
    async fn ops(&self, inquiry: Inquiry<'_>) -> Result<Vec<Op>, Failure>;
}

/// What [`Declare::ops`] may go by.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub deployed: &'a Deployed,
    /// The deployment's state, once entries are renamed and replaced.
    pub state: &'a State,
    pub goal: &'a Goal,
    pub settings: &'a Settings,
    pub strictness: Strictness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// The ops are only looked at, so what has a mistake may be left out.
    Draft,
    /// They are planned, so any mistake is a failure.
    Final,
}

/// Ops that are known in advance, as those of a saved plan or an earlier revision are.
#[async_trait(?Send)]
impl Declare for Vec<Op> {
    async fn ops(&self, _: Inquiry<'_>) -> Result<Vec<Op>, Failure> {
        Ok(self.clone())
    }
}

struct Adjusted<F> {
    ops: Arc<dyn Declare>,
    adjust: F,
}

#[async_trait(?Send)]
impl<F: Fn(&mut Op) + Send + Sync> Declare for Adjusted<F> {
    async fn ops(&self, inquiry: Inquiry<'_>) -> Result<Vec<Op>, Failure> {
        let mut ops = self.ops.ops(inquiry).await?;
        ops.iter_mut().for_each(&self.adjust);
        Ok(ops)
    }
}
