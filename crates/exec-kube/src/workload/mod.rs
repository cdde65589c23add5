//! What runs pods: waiting for it, explaining its failure, replacing it and bringing it back.

mod completion;
mod diagnose;
mod handover;
mod jobs;
pub(crate) mod pods;
mod poll;
mod restore;
mod rollout;
mod routes;
mod wait;
mod watched;

pub(crate) use completion::{Followed, LogFollower};
pub(crate) use diagnose::Diagnoser;
pub(crate) use handover::{Handover, OldWorkload};
pub(crate) use jobs::{JobFollower, job_run};
pub(crate) use restore::Restorer;
pub(crate) use rollout::{PROVEN, ROUTE_KINDS, RolloutPlan, RolloutTools, WorkloadRollout};
pub(crate) use routes::{await_routes, is_routed};
pub(crate) use wait::{Wait, Waiter};
pub(crate) use watched::WatchedObject;
