//! Every format that Shipway stores: the state, saved plans, plan JSON, the lock file and a package's config.
//!
//! What a release has written must open in every later one. That includes the ops inside these formats, so a field of
//! an op or a spec is only ever added, with a default that is not written. Nothing here does I/O.

mod format;
mod history;
mod lock_file;
mod package;
mod pieces;
mod plan_json;
mod record;
mod saved_plan;
mod state;

pub use format::{Format, FormatError};
pub use history::{Command, History, Past, Revision};
pub use lock_file::{LockFile, Pin};
pub use package::{PackageConfig, PackagedImage};
pub use pieces::{Position, Stored, decode_state};
pub use plan_json::{Line, PlanJson};
pub use record::{Applied, Phase, Presence, Record, Retention};
pub use saved_plan::{Base, SavedPlan};
pub use state::{Secrets, State, Update};
