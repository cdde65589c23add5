//! Decides what becomes of one op that leaves: first what it still means to the deployment, then its disposal.

use shipway_policy::Holding;
use shipway_schema::spec::output;
use shipway_schema::{DeleteData, Disposal, Removal};
use shipway_state::{Presence, Record, Retention};

use super::delete_steps::DeleteSteps;
use super::departure::{DataDeletions, Departure};
use super::operators::OperatorNeeds;

/// Whether what an op made is in the target when the removals start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whereabouts {
    InTarget,
    OnlyRecorded,
}

impl Whereabouts {
    pub fn of(record: &Record) -> Self {
        match record.presence {
            Presence::Live | Presence::Kept => Self::InTarget,
            Presence::Dormant => Self::OnlyRecorded,
        }
    }
}

/// What an op that leaves still means to the deployment. The first that applies counts.
enum Role {
    /// Its object stays in the target, for another op or for none.
    Released,
    /// Its data is deleted with the volumes of the resource that it is stored in.
    DeletedWithItsStore,
    /// The user asked to delete its data.
    DeletedData,
    /// It is data that nobody asked to delete.
    KeptData,
    /// Removing it would delete data, for this reason.
    ContainsData(String),
    /// The kept object of this description needs it.
    NeededByKeptObject(String),
    /// This data of it outlives it, and only its record leads there.
    LeavesData(String),
    /// Kept data needs its record: a later delete step works through it, or it is a job that has worked on that data.
    Remembered,
    Unneeded,
}

impl Role {
    /// Gives `None` where the record is already as it should be.
    fn disposal(&self, whereabouts: Whereabouts) -> Option<Disposal> {
        use Whereabouts::{InTarget, OnlyRecorded};
        match (self, whereabouts) {
            (Self::Released | Self::DeletedWithItsStore, _) => Some(Disposal::Forget),
            (Self::DeletedData, _) => Some(Disposal::Delete),
            (Self::KeptData | Self::ContainsData(_) | Self::NeededByKeptObject(_), _) => Some(Disposal::Keep),
            (Self::LeavesData(_) | Self::Remembered, InTarget) => Some(Disposal::Retire),
            (Self::LeavesData(_), OnlyRecorded) => Some(Disposal::Keep),
            (Self::Remembered, OnlyRecorded) => None,
            (Self::Unneeded, InTarget) => Some(Disposal::Delete),
            (Self::Unneeded, OnlyRecorded) => Some(Disposal::Forget),
        }
    }

    /// What the plan says where the disposal could surprise.
    fn reason(self) -> Option<String> {
        match self {
            Self::ContainsData(why) => Some(why),
            Self::NeededByKeptObject(object) => Some(format!("{object} needs it")),
            Self::LeavesData(what) => Some(format!("{what} stays")),
            _ => None,
        }
    }
}

/// The decisions of the earlier steps.
pub(super) struct DisposalRule<'a> {
    pub departure: &'a Departure<'a>,
    pub deletions: &'a DataDeletions<'a>,
    pub operator_needs: &'a OperatorNeeds<'a>,
    pub delete_steps: &'a DeleteSteps<'a>,
}

impl DisposalRule<'_> {
    pub fn removal(&self, record: &Record, whereabouts: Whereabouts) -> Option<Removal> {
        let role = self.role(record, whereabouts);
        let disposal = role.disposal(whereabouts)?;
        Some(Removal { op: record.op.id.clone(), disposal, reason: role.reason() })
    }

    fn role(&self, record: &Record, whereabouts: Whereabouts) -> Role {
        let op = &record.op;
        if self.departure.is_released(&op.id) {
            return Role::Released;
        }
        if self.deletions.ops.contains(&op.id) {
            return if self.delete_steps.goes_with_its_store(op) {
                Role::DeletedWithItsStore
            } else {
                Role::DeletedData
            };
        }
        if record.retention == Retention::Data {
            return Role::KeptData;
        }
        let holding = self.departure.policy.holding(op);
        if let Some(Holding::Within(why)) = holding {
            return Role::ContainsData(why);
        }
        if whereabouts == Whereabouts::InTarget
            && let Some(object) = self.operator_needs.get(&op.id)
        {
            return Role::NeededByKeptObject(object.description.clone());
        }
        if let Some(Holding::Beside { what, .. }) = holding {
            return Role::LeavesData(what);
        }
        if self.delete_steps.needs_later(&op.id) || self.has_worked_on_kept_data(record) {
            return Role::Remembered;
        }
        Role::Unneeded
    }

    /// Such a job must not run again when the deployment comes back after `down`.
    fn has_worked_on_kept_data(&self, record: &Record) -> bool {
        let may_come_back = self.departure.goal.down && *self.departure.policy.asked() != DeleteData::All;
        if record.retention != Retention::Memory || !may_come_back {
            return false;
        }
        let stores: Vec<_> = record.op.needs.iter().filter(|need| need.name == output::INSTANCE).collect();
        !stores.is_empty() && stores.iter().all(|store| !self.deletions.ops.contains(&store.op))
    }
}
