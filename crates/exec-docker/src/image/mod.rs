//! Images: those that are pulled, those that are built, and Shipway's own.

pub(crate) mod build;
pub(crate) mod builder;
mod dockerfile;
pub(crate) mod ensure;
pub(crate) mod local;
pub(crate) mod pause;
pub(crate) mod pull;
pub(crate) mod push;
