//! What is remembered of one op.

use std::fmt;

use serde::{Deserialize, Serialize};
use shipway_schema::{Json, Op, Outputs};

/// An op that was started at least once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub op: Op,
    pub retention: Retention,
    pub presence: Presence,
    /// The last success.
    pub applied: Option<Applied>,
    /// A later try that has not succeeded, with its outputs still empty. Some of it may be in the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Applied>,
    /// No run has seen what was applied become ready. Read it through [`Self::phase`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unready: bool,
}

impl Record {
    pub fn is_live(&self) -> bool {
        self.presence == Presence::Live
    }

    /// The outputs of the last success.
    pub fn outputs(&self) -> Option<&Outputs> {
        self.applied.as_ref().map(|applied| &applied.outputs)
    }

    /// The op with its image pinned, if it stands for one.
    pub fn as_deployed(&self) -> Op {
        let mut op = self.op.clone();
        if let Some(outputs) = self.outputs() {
            op.pin(outputs);
        }
        op
    }

    pub fn phase(&self) -> Phase {
        if self.attempt.is_some() {
            Phase::Intended
        } else if self.unready {
            Phase::Applied
        } else {
            Phase::Ready
        }
    }

    /// The latest spec of which something may be in the target.
    pub fn latest(&self) -> Option<&Applied> {
        self.attempt.as_ref().or(self.applied.as_ref())
    }
}

/// How far an op's latest spec has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// A run meant to carry it out. None of it, some of it or all of it is in the target.
    Intended,
    /// It is in the target, and may not work.
    Applied,
    /// A run has seen it work.
    Ready,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    /// Resolved, with the secrets in use.
    pub spec: Json,
    pub outputs: Outputs,
}

impl fmt::Debug for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applied").field("outputs", &self.outputs).finish_non_exhaustive()
    }
}

/// What outlives an op's place in the stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Retention {
    Nothing,
    /// That it has run, through `down`, as long as data that it worked on is kept.
    Memory,
    /// All of it, until the user asks for its data to be deleted.
    Data,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Live,
    /// Not deployed, but its data is in the target.
    Kept,
    /// Not in the target, but remembered for the sake of kept data.
    Dormant,
}
