//! What a deployment remembers. It is stored in the target.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shipway_schema::{Blob, Blobs, Deployment, Digest, Expr, Name, Op, OpId, Secret, SecretValues};

use crate::{History, Phase, Record, Revision};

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
    pub origins: BTreeMap<OpId, Name>,
}

/// The secrets from outside, so that a command without their sources can mask them, and roll back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    /// As they were last deployed.
    pub named: BTreeMap<String, Secret>,
    /// The last values that were replaced, since a log outlives the secret in it.
    pub replaced: Vec<Secret>,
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
        Self {
            deployment,
            site,
            key,
            revision: 0,
            records: BTreeMap::new(),
            files: Blobs::new(),
            secrets: Secrets::default(),
            history: History::default(),
            origins: BTreeMap::new(),
        }
    }

    /// An empty state for a plan that is never carried out.
    pub fn offline(deployment: Deployment) -> Self {
        Self::new(deployment, String::new(), "".into())
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Record(record) => {
                if let Some(old) = self.records.get(&record.op.id) {
                    self.history.replace(old, Some(&record), self.revision);
                }
                self.records.insert(record.op.id.clone(), record);
            }
            Update::Ready(op) => {
                if let Some(record) = self.records.get_mut(&op) {
                    Arc::make_mut(record).unready = false;
                }
            }
            Update::Forget(op) => {
                if let Some(old) = self.records.remove(&op) {
                    self.history.replace(&old, None, self.revision);
                }
            }
            Update::File(digest, blob) => {
                self.files.insert(digest, blob);
            }
            Update::Secrets(secrets) => self.secrets = secrets,
            Update::Success(revision) => {
                if let Some(revision) = revision {
                    self.revision = revision.number;
                    self.history.add(revision);
                }
                for record in self.records.values().filter(|record| record.is_live()) {
                    self.history.since.entry(record.op.id.clone()).or_insert(self.revision);
                }
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Record> + Clone {
        self.records.values().map(AsRef::as_ref)
    }

    /// The records of what is deployed.
    pub fn live(&self) -> impl Iterator<Item = &Record> + Clone {
        self.all().filter(|record| record.is_live())
    }

    /// Drops the files that no record or revision names.
    pub fn drop_unused_files(&mut self) {
        let used: BTreeSet<_> = self.remembered_ops().flat_map(|op| op.files.clone()).collect();
        self.files.retain(|digest, _| used.contains(digest));
    }

    /// The ops of the records, and those of earlier revisions.
    fn remembered_ops(&self) -> impl Iterator<Item = &Op> {
        let past = self.history.past.iter().map(|past| &past.op);
        self.all().map(|record| &record.op).chain(past)
    }

    /// The secrets once `todays` are deployed. One that the stack has dropped stays while a rollback may need it.
    pub fn secrets_with(&self, todays: &SecretValues) -> Secrets {
        const MOST_REPLACED: usize = 100;
        let mut named = self.secrets.named.clone();
        named.retain(|name, _| !todays.contains_key(name));
        if !named.is_empty() {
            let mut used = BTreeSet::new();
            for op in self.remembered_ops() {
                Expr::secrets(&op.spec, &mut used);
            }
            named.retain(|name, _| used.contains(name.as_str()));
        }
        named.extend(todays.iter().filter_map(|(name, secret)| Some((name.clone(), secret.clone()?))));

        let changed = self.secrets.named.iter().filter(|(name, secret)| named.get(*name) != Some(secret));
        let earlier = self.secrets.replaced.iter().take(MOST_REPLACED);
        let replaced = changed.map(|(_, secret)| secret).chain(earlier).cloned().collect();
        Secrets { named, replaced }
    }

    /// The ops of a revision that is still kept, with their images pinned.
    pub fn ops_of(&self, revision: u64) -> Option<Vec<Op>> {
        self.history.revisions.iter().find(|kept| kept.number == revision)?;
        let mut ops = BTreeMap::new();
        for record in self.all() {
            if self.history.since.get(&record.op.id).is_some_and(|since| *since <= revision) {
                ops.insert(&record.op.id, record.as_deployed());
            }
        }
        // A run that makes no revision, such as a manual job's, may have changed an op since. The earliest is the revision's.
        for past in self.history.past.iter().rev() {
            if (past.from..=past.until).contains(&revision) {
                ops.insert(&past.op.id, past.op.clone());
            }
        }
        Some(ops.into_values().collect())
    }

    /// Whether a run that did not succeed has changed what is deployed since the last revision.
    pub fn is_ahead_of_its_revision(&self) -> bool {
        self.live().any(|record| {
            let is_unfinished = record.phase() != Phase::Ready && !record.op.runs_on_demand();
            is_unfinished || !self.history.since.contains_key(&record.op.id)
        })
    }
}
