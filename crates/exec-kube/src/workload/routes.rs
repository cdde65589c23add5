//! Gives nodes time to learn where a Service's traffic goes.

use std::time::Duration;

use futures::FutureExt;
use shipway_exec::{Result, Run};
use shipway_schema::Json;

use crate::api::Served;
use crate::api::fields::items;

/// kube-proxy rests for a second between its updates, each of which takes a while itself.
const ROUTING_DELAY: Duration = Duration::from_millis(1500);

/// Whether traffic to a ready object goes by routes that nodes have to learn. An operator's `Ready` may stand for pods.
pub(crate) fn is_routed(served: &Served, object: &Json) -> bool {
    let is_ready = |condition: &Json| condition["type"] == "Ready" && condition["status"] == "True";
    served.api_version == "apps/v1"
        || matches!(served.kind.as_str(), "Service" | "ReplicationController")
        || items(&object["status"]["conditions"]).iter().any(is_ready)
}

/// Until nodes learn of pods that have become ready, their Service refuses, or leads to the old ones. No object tells
/// when they have.
pub(crate) async fn await_routes(run: &Run<'_>) -> Result<()> {
    run.release_slot();
    run.interruptible(tokio::time::sleep(ROUTING_DELAY).map(Ok)).await
}
