//! Each scenario takes a [`Site`](crate::Site), and panics if the backend breaks its rule.

pub mod data;
pub mod input;
pub mod jobs;
pub mod ready;
pub mod resources;
pub mod review;
pub mod trust;
pub mod update;
