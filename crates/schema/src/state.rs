//! What a deployment remembers. It is stored in the target.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Blob, Blobs, Deployment, Digest, Expr, History, Json, Name, Op, OpId, Outputs, Revision, Secret};

/// Format 2 only adds to format 1, so one reader takes both. The number keeps a Shipway that knows no StatefulSets from
/// starting a second server beside one.
pub const STATE_FORMAT: u32 = 2;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub deployment: Deployment,
    /// The identity that the main site had at the first deploy. Resources' IDs derive from it.
    pub site: String,
    /// Keys every digest that covers a secret.
    pub key: Secret,
    /// Counts the runs that changed something and succeeded.
    pub revision: u64,
    /// Shared, since a run holds the state from before it beside the one that it makes.
    pub records: BTreeMap<OpId, Arc<Record>>,
    /// The files that the records name.
    pub files: Blobs,
    pub secrets: Secrets,
    pub history: History,
    /// For each entry that was renamed or replaced, the name that its data is stored under.
    pub origins: BTreeMap<String, Name>,
}

/// The secrets from outside, so that a command without their sources can mask them, and roll back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    /// As they were last deployed.
    pub named: BTreeMap<String, Secret>,
    /// The last values that were replaced, since a log outlives the secret in it.
    pub replaced: Vec<Secret>,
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
    /// No run has seen what was applied become ready. Read it through [`Self::phase`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unready: bool,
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

/// One change to the state. A run stores these as it goes, so that its writes grow in step with its plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Update {
    Record(Arc<Record>),
    /// What was applied has become ready.
    Ready(OpId),
    Forget(OpId),
    File(Digest, Blob),
    Secrets(Secrets),
    /// A run has succeeded. One that changed something makes a revision.
    Success(Option<Revision>),
}

impl State {
    pub fn new(deployment: Deployment, site: String, key: Secret) -> Self {
        let (records, files, secrets, history, origins) = Default::default();
        Self { deployment, site, key, revision: 0, records, files, secrets, history, origins }
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Record(record) => {
                self.records
                    .get(&record.op.id)
                    .into_iter()
                    .for_each(|old| self.history.replace(old, Some(&record), self.revision));
                self.records.insert(record.op.id.clone(), record);
            }
            Update::Ready(op) => {
                if let Some(record) = self.records.get_mut(&op) {
                    Arc::make_mut(record).unready = false;
                }
            }
            Update::Forget(op) => {
                self.records.remove(&op).iter().for_each(|old| self.history.replace(old, None, self.revision))
            }
            Update::File(digest, blob) => drop(self.files.insert(digest, blob)),
            Update::Secrets(secrets) => self.secrets = secrets,
            Update::Success(revision) => {
                if let Some(revision) = revision {
                    self.revision = revision.number;
                    self.history.add(revision);
                }
                for record in self.records.values().filter(|record| record.presence == Presence::Live) {
                    self.history.since.entry(record.op.id.clone()).or_insert(self.revision);
                }
            }
        }
    }

    /// Drops the files that no record or revision names.
    pub fn drop_unused_files(&mut self) {
        let ops = self.records.values().map(|record| &record.op).chain(self.history.past.iter().map(|past| &past.op));
        let used: BTreeSet<_> = ops.flat_map(|op| &op.files).collect();
        self.files.retain(|digest, _| used.contains(digest));
    }

    /// The secrets once `todays` are deployed.
    pub fn secrets_with(&self, todays: &BTreeMap<String, Option<Secret>>) -> Secrets {
        const REPLACED: usize = 100;
        let (mut used, mut secrets) = (BTreeSet::new(), Secrets::default());
        if self.secrets.named.keys().any(|name| !todays.contains_key(name)) {
            let ops =
                self.records.values().map(|record| &record.op).chain(self.history.past.iter().map(|past| &past.op));
            ops.for_each(|op| Expr::secrets(&op.spec, &mut used));
        }
        let kept =
            self.secrets.named.iter().filter(|(name, _)| used.contains(name.as_str()) && !todays.contains_key(*name));
        let todays = todays.iter().filter_map(|(name, secret)| Some((name, secret.as_ref()?)));
        secrets.named = kept.chain(todays).map(|(name, secret)| (name.clone(), secret.clone())).collect();
        let replaced = self
            .secrets
            .named
            .iter()
            .filter(|(name, secret)| secrets.named.get(*name) != Some(secret))
            .map(|(_, secret)| secret);
        secrets.replaced = replaced.chain(self.secrets.replaced.iter().take(REPLACED)).cloned().collect();
        secrets
    }
}

impl Record {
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
