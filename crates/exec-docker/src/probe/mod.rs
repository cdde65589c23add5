//! Asks a service whether it is ready, from outside, so that its image needs no shell.
//!
//! Probes go to the container's own address: a published port accepts connections before the app listens. Where that
//! address cannot be reached from here, as with Docker Desktop or a remote engine, they go through a prober container.

pub(crate) mod answer;
mod direct;
mod http;
pub(crate) mod prober;
pub(crate) mod probes;
