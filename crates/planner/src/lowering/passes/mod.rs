//! The passes of lowering. Each takes in the whole stack, with its packages.

pub(super) mod catalog;
pub(super) mod default_inputs;
pub(super) mod manifests;
pub(super) mod package_order;
pub(super) mod renames;
pub(super) mod sort;
pub(super) mod stacks;
