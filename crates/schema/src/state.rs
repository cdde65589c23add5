//! What a deployment remembers. It is stored in the target.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Blob, Blobs, Deployment, Digest, Json, Op, OpId, Outputs, Secret};

pub const STATE_FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub deployment: Deployment,
    /// The identity that the main site had at the first deploy. Resources' IDs derive from it.
    pub site: String,
    /// Keys every digest that covers a secret.
    pub key: Secret,
    /// Counts the runs that changed something and succeeded.
    pub revision: u64,
    pub records: BTreeMap<OpId, Record>,
    /// The files that the records name.
    pub files: Blobs,
    /// The secrets from outside that are in use, so that a command without their sources can still mask them.
    pub secrets: Vec<Secret>,
}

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

/// One change to the state. A run stores these as it goes, so that its writes grow in step with its plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Update {
    Record(Box<Record>),
    Forget(OpId),
    File(Digest, Blob),
    Secrets(Vec<Secret>),
    Revision(u64),
}

impl State {
    pub fn new(deployment: Deployment, site: String, key: Secret) -> Self {
        Self { deployment, site, key, revision: 0, records: BTreeMap::new(), files: Blobs::new(), secrets: Vec::new() }
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Record(record) => drop(self.records.insert(record.op.id.clone(), *record)),
            Update::Forget(op) => drop(self.records.remove(&op)),
            Update::File(digest, blob) => drop(self.files.insert(digest, blob)),
            Update::Secrets(secrets) => self.secrets = secrets,
            Update::Revision(revision) => self.revision = revision,
        }
    }

    /// Drops the files that no record names.
    pub fn drop_unused_files(&mut self) {
        let used: BTreeSet<_> = self.records.values().flat_map(|record| &record.op.files).collect();
        self.files.retain(|digest, _| used.contains(digest));
    }
}

impl Record {
    /// The latest spec of which something may be in the target.
    pub fn latest(&self) -> Option<&Applied> {
        self.attempt.as_ref().or(self.applied.as_ref())
    }
}
