//! What a run will do.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Blobs, Deployment, Detail, Op, OpId};

/// Every op that should hold, and what becomes of the recorded ones that should not. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub deployment: Deployment,
    /// The revision that the plan was made against.
    pub base_revision: u64,
    /// Each after those that it waits for.
    pub ops: Vec<Op>,
    /// Recorded ops that must run again for a while, because deleting some data needs them.
    pub revivals: Vec<Op>,
    /// Carried out once all ops have succeeded, in the reverse of their recorded order.
    pub removals: Vec<Removal>,
    /// The recorded ops that the stack no longer has. A narrowed run does not remove all of them.
    pub undeclared: BTreeSet<OpId>,
    /// Recorded ops that the run leaves as they are, and that must work for it to succeed.
    #[serde(skip)]
    pub held: BTreeSet<OpId>,
    #[serde(skip)]
    pub files: Blobs,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub op: OpId,
    pub disposal: Disposal,
    /// Why something of it is kept, where its kind does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What becomes of a recorded op that is no longer wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disposal {
    /// It is deleted from the target, and forgotten.
    Delete,
    /// It is deleted from the target, and remembered for the sake of data that is kept.
    Retire,
    /// It holds data, or what holds data needs it, and it stays.
    Keep,
    /// It is already gone, or goes with something else. Only its record is dropped.
    Forget,
}

/// What an op will do to the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    None,
    /// It depends on a value that only the deploy will tell.
    MayChange,
    Update,
    /// A job or a step runs again.
    Run,
    /// It is deleted and made again.
    Replace,
    Create,
    /// It is no longer declared, and its data stays.
    Keep,
    Remove,
    /// It is removed with its data.
    Destroy,
}

/// What users of a service will notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    /// The old version serves until the new one is ready.
    RollingRestart,
    /// The old version stops first.
    Downtime,
}

/// One op's preview, for people and scripts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub op: OpId,
    pub description: String,
    pub action: Action,
    pub details: Vec<Detail>,
    pub impact: Option<Impact>,
    /// It deletes data on the way to what is declared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub loses_data: bool,
    /// Keys that do not apply on this target, and the like.
    pub notes: Vec<String>,
}

impl Change {
    /// Whether carrying it out alters the target or the state. Data that stays kept does not.
    pub fn alters(&self) -> bool {
        !matches!(self.action, Action::None | Action::Keep)
    }
}

/// Whose data a run may delete.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeleteData {
    #[default]
    Nothing,
    /// All that is not deployed after the run.
    All,
    /// These entries, as `KIND.NAME`.
    Only(Vec<String>),
}

impl DeleteData {
    pub fn covers(&self, op: &OpId) -> bool {
        match self {
            Self::Nothing => false,
            Self::All => true,
            Self::Only(entries) => entries.iter().any(|entry| op.is_within(entry)),
        }
    }
}
