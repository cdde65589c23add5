//! The last revisions. Each op is stored once, with the revisions that had it, so history costs only what changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Op, OpId, Phase, Presence, Record, State};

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
    /// Such as `up` or `rollback to 3`.
    pub command: String,
    /// The entries that changed.
    pub changed: Vec<String>,
    pub commit: Option<String>,
}

/// An op that some revisions had, and the deployment no longer has. An image's is pinned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub op: Op,
    pub from: u64,
    pub until: u64,
}

fn as_deployed(record: &Record) -> Op {
    let mut op = record.op.clone();
    record.applied.iter().for_each(|applied| op.pin(&applied.outputs));
    op
}

impl History {
    /// Takes note that `old` gives way to `new`, or to nothing, after `revision`.
    pub(crate) fn replace(&mut self, old: &Record, new: Option<&Record>, revision: u64) {
        let is_same = |new: &Record| {
            new.presence == Presence::Live
                && if old.op.is_image() { as_deployed(old) == as_deployed(new) } else { old.op == new.op }
        };
        if !new.is_some_and(is_same)
            && let Some(from) = self.since.remove(&old.op.id)
        {
            self.past.push(Past { op: as_deployed(old), from, until: revision });
        }
    }

    pub(crate) fn add(&mut self, revision: Revision) {
        self.revisions.push(revision);
        self.revisions.drain(..self.revisions.len().saturating_sub(KEPT));
        let oldest = self.revisions[0].number;
        self.past.retain(|past| past.until >= oldest);
    }
}

impl State {
    /// The ops of a revision that is still kept, with their images pinned.
    pub fn ops_of(&self, revision: u64) -> Option<Vec<Op>> {
        self.history.revisions.iter().find(|kept| kept.number == revision)?;
        let past = self
            .history
            .past
            .iter()
            .rev()
            .filter(|past| (past.from..=past.until).contains(&revision))
            .map(|past| past.op.clone());
        let current = self
            .records
            .values()
            .filter(|record| self.history.since.get(&record.op.id).is_some_and(|since| *since <= revision));
        // A run that makes no revision, such as a manual job's, may have changed an op since. The earliest is the revision's.
        Some(
            current
                .map(|record| as_deployed(record))
                .chain(past)
                .map(|op| (op.id.clone(), op))
                .collect::<BTreeMap<_, _>>()
                .into_values()
                .collect(),
        )
    }

    /// The ops that are deployed now, with their images pinned.
    pub fn deployed_ops(&self) -> Vec<Op> {
        self.live().map(as_deployed).collect()
    }

    /// Whether a run that did not succeed has changed what is deployed since the last revision.
    pub fn is_ahead_of_its_revision(&self) -> bool {
        let is_ahead = |record: &Record| {
            let is_unfinished = record.phase() != Phase::Ready && !record.op.runs_on_demand();
            is_unfinished || !self.history.since.contains_key(&record.op.id)
        };
        self.live().any(is_ahead)
    }

    fn live(&self) -> impl Iterator<Item = &Record> {
        self.records.values().map(AsRef::as_ref).filter(|record: &&Record| record.presence == Presence::Live)
    }
}
