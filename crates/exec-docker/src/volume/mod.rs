//! The volumes that hold an app's data: those that the stack declares, and those that its images bring along.

pub(crate) mod ensure;
pub(crate) mod unnamed;
pub(crate) mod unnamed_set;
