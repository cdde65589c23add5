//! The last revisions. Each op is stored once, with the revisions that had it, so history costs only what changed.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use shipway_schema::{Op, OpId};

use crate::Record;

const KEPT: usize = 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The oldest first.
    pub revisions: Vec<Revision>,
    /// The first revision that had each recorded op as it is now. One that no run has succeeded with has none.
    pub since: BTreeMap<OpId, u64>,
    pub past: Vec<Past>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u64,
    pub time: String,
    /// As `user@host`.
    pub by: String,
    pub command: Command,
    /// The entries that changed.
    pub changed: Vec<String>,
    pub commit: Option<String>,
}

/// What made a revision. It is stored as it is shown, such as `up api` or `rollback to 3`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Command {
    /// It deployed nothing, so there is no going back to it.
    Down,
    Other(String),
}

impl From<String> for Command {
    fn from(text: String) -> Self {
        if text == Self::Down.to_string() { Self::Down } else { Self::Other(text) }
    }
}

impl From<Command> for String {
    fn from(command: Command) -> Self {
        command.to_string()
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down => f.write_str("down"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// An op that some revisions had, and the deployment no longer has. An image's is pinned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub op: Op,
    pub from: u64,
    pub until: u64,
}

impl History {
    /// Takes note that `old` gives way to `new`, or to nothing, after `revision`.
    pub(crate) fn replace(&mut self, old: &Record, new: Option<&Record>, revision: u64) {
        let is_same = |new: &Record| {
            let has_same_op = if old.op.is_image() { old.as_deployed() == new.as_deployed() } else { old.op == new.op };
            new.is_live() && has_same_op
        };
        if !new.is_some_and(is_same)
            && let Some(from) = self.since.remove(&old.op.id)
        {
            self.past.push(Past { op: old.as_deployed(), from, until: revision });
        }
    }

    pub(crate) fn add(&mut self, revision: Revision) {
        self.revisions.push(revision);
        self.revisions.drain(..self.revisions.len().saturating_sub(KEPT));
        let oldest = self.revisions[0].number;
        self.past.retain(|past| past.until >= oldest);
    }
}
