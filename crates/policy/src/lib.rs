//! Decides what holds data, and whether a run may delete it. It does no I/O.
//!
//! The planner asks before it plans a removal, and a preview before it offers a replacement. A call that destroys data
//! takes a [`Permit`], and only [`Policy::permit`] makes one.

mod review;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shipway_schema::manifest::is_custom;
use shipway_schema::{DeleteData, Kind, Op, OpId, Outputs};
use shipway_state::{Record, Retention, State};

pub use review::{Harm, unreviewed};

/// Leave to delete one op's data.
#[derive(Debug)]
pub struct Permit(());

/// Why data would go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// Its op is not deployed after the run.
    Removal,
    /// Its op is still declared, and can change only by starting empty.
    Replacement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Denial {
    /// `--delete-data` does not cover it.
    NotAsked,
    /// It does, and `protect: true` stands.
    Protected,
}

/// Data that an op has, although its spec does not say so.
#[derive(Debug, Clone, PartialEq)]
pub enum Holding {
    /// Removing what the op made would delete it, so that stays. The text says why, as in `it owns the claim rows`.
    Within(String),
    /// It outlives what the op made.
    Beside {
        /// As in `its unnamed volume at /data`.
        what: String,
        /// What the op's record must have among its outputs for a later run to find it.
        traces: Outputs,
    },
}

/// Where the stack file has `protect: true` today.
#[derive(Debug, Clone, Default)]
pub struct Protection {
    pub environment: bool,
    /// Entries of `manifests`, as `KIND.NAME`. `down` reads none of their objects.
    pub manifests: BTreeSet<String>,
}

/// The default deletes nothing.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    asked: DeleteData,
    protection: Protection,
    /// The ops that are protected as they are declared, or as they were deployed.
    protected: HashSet<OpId>,
    holdings: BTreeMap<OpId, Holding>,
}

impl Policy {
    pub fn new(asked: DeleteData, mut protection: Protection, declared: &[Op], state: &State) -> Self {
        protection.manifests.extend(declared.iter().filter(|op| op.holds_data).map(|op| op.id.entry().to_owned()));
        let lifted = unprotected_manifests(state);
        let recorded = state.records.values().map(|record| &record.op).filter(|op| !lifted.contains(op.id.entry()));
        let protected = declared.iter().chain(recorded).filter(|op| op.protect).map(|op| op.id.clone()).collect();
        Self { asked, protection, protected, holdings: BTreeMap::new() }
    }

    /// Adds what the target shows of the ops that are no longer declared.
    pub fn with_holdings(self, holdings: BTreeMap<OpId, Holding>) -> Self {
        Self { holdings, ..self }
    }

    pub fn asked(&self) -> &DeleteData {
        &self.asked
    }

    pub fn protects(&self, op: &OpId) -> bool {
        self.protection.environment || self.protection.manifests.contains(op.entry()) || self.protected.contains(op)
    }

    /// Whether `protect` makes data of an object: of each one in a protected entry, and of an operator's wherever it stands.
    pub fn counts_as_data(&self, op: &Op) -> bool {
        op.object().is_some_and(|object| {
            op.holds_data
                || self.protection.manifests.contains(op.id.entry())
                || is_custom(object.body()) && (op.protect || self.protects(&op.id))
        })
    }

    pub fn holding(&self, op: &Op) -> Option<Holding> {
        let by_protection = || self.counts_as_data(op).then(|| Holding::Within("it was declared as protected".into()));
        self.holdings.get(&op.id).cloned().or_else(by_protection)
    }

    /// Whether deleting all that the op has would delete data.
    pub fn has_data(&self, record: &Record) -> bool {
        record.retention == Retention::Data || self.holding(&record.op).is_some()
    }

    pub fn permit(&self, op: &OpId, occasion: Occasion) -> Result<Permit, Denial> {
        // The bare flag is for what is no longer declared. Data that is in use has to be named.
        let is_bare = self.asked == DeleteData::All;
        if !self.asked.covers(op) || is_bare && occasion == Occasion::Replacement {
            return Err(Denial::NotAsked);
        }
        if self.protects(op) {
            return Err(Denial::Protected);
        }
        Ok(Permit(()))
    }
}

/// The manifests that were last deployed without `protect`. That lifts it from the objects that they dropped earlier too.
fn unprotected_manifests(state: &State) -> HashSet<&str> {
    let live = state.live().map(|record| &record.op);
    let objects = live.filter(|op| op.id.kind() == Some(Kind::Manifests));
    let (protected, open): (Vec<_>, Vec<_>) = objects.partition(|op| op.protect);
    let protected: HashSet<_> = protected.iter().map(|op| op.id.entry()).collect();
    open.iter().map(|op| op.id.entry()).filter(|entry| !protected.contains(entry)).collect()
}

#[cfg(test)]
mod tests;
