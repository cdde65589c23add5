//! Drives the real binary against the testbed. `cargo xtask e2e` starts the testbed and runs these.

#![allow(clippy::unwrap_used)]

mod docker;
mod examples;
mod install;
mod kube;
mod testbed;
