//! Plans a run: holds the ops that a stack wants against those that the state has recorded.
//!
//! [`settle`] comes first, and moves the records of renamed and replaced entries. [`plan`] then selects the ops to run,
//! and decides on the removals. For a rollback, [`rollback`] gives the ops in the place of a stack.

mod moves;
mod origins;
mod plan;
mod removals;
mod rollback;
mod select;

pub use self::moves::{Moved, settle};
pub use self::plan::plan;
pub use self::rollback::{Rollback, rollback};
