use kube::{Client, Config};
use shipway_engine::Targets;
use shipway_project::Request;

use crate::schedule::Schedule;

/// What the runs for all Shipments share.
pub(crate) struct Context {
    /// It acts as the controller itself.
    pub client: Client,
    pub config: Config,
    /// What the controller was started with, such as its mirrors.
    pub request: Request,
    pub targets: Targets,
    pub schedule: Schedule,
}
