//! Removes what is the deployment's and is of no more use: what old versions and killed runs have left.

mod leftovers;
pub(crate) mod sweeper;
