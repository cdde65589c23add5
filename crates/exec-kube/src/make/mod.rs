//! Turns specs into objects. Nothing here reaches a cluster, so `render` and the executors make the same ones.

mod claim;
mod config;
mod contents;
pub(crate) mod image;
mod manifest;
mod materials;
mod patch;
mod pod;
pub(crate) mod step;
mod workloads;

pub(crate) use claim::claim;
pub(crate) use config::{config_reference, runtime_config};
pub(crate) use manifest::manifest;
pub(crate) use materials::Materials;
pub(crate) use patch::{container_schema, merge, object_schema};
pub(crate) use workloads::{JobObjects, ServiceObjects, WorkloadMaker};

#[cfg(test)]
mod tests;
