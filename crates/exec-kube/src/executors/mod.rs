//! One executor for each op type. Each keeps only the parts that it uses.

mod config;
mod image;
mod job;
mod namespace;
mod object;
mod object_wait;
mod service;
mod step;
mod volume;
mod workload_objects;

pub(crate) use config::EnsureRuntimeConfig;
pub(crate) use image::{BuildImage, EnsureImage, Tags};
pub(crate) use job::Jobs;
pub(crate) use namespace::{EnsureNamespace, EnsureNetwork};
pub(crate) use object::ApplyObject;
pub(crate) use service::Services;
pub(crate) use step::Steps;
pub(crate) use volume::EnsureVolume;
