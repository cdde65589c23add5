//! The `docker:` blocks. Their keys are Compose's.

mod bind;
mod block;
mod container;
mod schema;
mod volume;

pub(crate) use container::{CONTAINED, ContainerOptions, NetworkOptions};
pub(crate) use schema::schema_of;
pub(crate) use volume::VolumeOptions;
