//! Talks to one API server. Nothing here knows about deployments.

mod client;
mod failure;
pub(crate) mod fields;
mod kubeconfig;
mod pod_log;
pub(crate) mod refusal;
mod reply;
mod requests;
mod served;

pub(crate) use failure::ApiFailure;
pub(crate) use kubeconfig::IN_CLUSTER;
pub use kubeconfig::has_kubeconfig;
pub(crate) use pod_log::pod_log;
pub(crate) use reply::{ASK_FOR_A_ROLE, Reply, ReplyExt, cannot};
pub(crate) use requests::{Api, Form, MANAGER, PATCHER};
pub(crate) use served::{Served, encoded, group_path};
