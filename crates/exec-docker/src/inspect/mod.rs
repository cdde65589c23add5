//! Looks inside a deployment: `status`, `logs` and `exec`, and the ways in that ops take.

pub(crate) mod inside;
pub(crate) mod inspector;
mod replica;
