//! Reads a stack from any source, and tells the engine what is desired.
//!
//! Each of these gives a [`Desired`](shipway_engine::Desired): a [`Project`], which is a whole stack; a [`Located`]
//! deployment, to take it down; an [`OpenedPlan`]; and a [`rollback()`].

mod blueprint;
mod declaring;
mod import;
mod load;
mod loader;
mod located;
mod prepare;
mod program;
mod project;
mod request;
mod rollback;
mod saved;
mod source;

pub use blueprint::Blueprint;
pub use import::{Imported, import};
pub use load::{Draft, draft, load, load_stack, resolve_packages};
pub use located::Located;
pub use program::{Rounds, complete};
pub use project::Project;
pub use request::{Reading, Request};
pub use rollback::rollback;
pub use saved::{OpenedPlan, open_plan, read_plan, save_plan};
pub use shipway_package::{Options as PackageOptions, Pull};
pub use shipway_stackfile::{FILE_NAMES, Selection};
pub use source::find_file;

/// The stack file's JSON Schema, with the blocks of these targets and the specs of their op types.
pub fn json_schema(targets: &shipway_engine::Targets) -> shipway_schema::Json {
    shipway_stackfile::json_schema(targets.profiles(), &targets.op_types())
}
