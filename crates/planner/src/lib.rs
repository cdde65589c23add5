//! Turns a stack and its recorded state into ops. The same inputs give the same plan, byte for byte.
//!
//! It has two halves, and neither knows the other. In `lowering`, [`lower`] gives the ops that a stack wants. In
//! `planning`, [`plan`] selects among them, and decides what becomes of recorded ops that are no longer wanted.

mod lowering;
mod planning;

pub use lowering::{Folder, Inputs, Lowered, Preparation, PrepareResult, lower, renames};
pub use planning::{Moved, Rollback, plan, rollback, settle};

#[cfg(test)]
mod tests;
