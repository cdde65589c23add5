//! Keeps a cluster on the packages that its Shipments list, with the same engine as the command line.

mod context;
mod deploy;
mod install;
mod outcome;
mod reconcile;
mod schedule;
mod shipment;
mod stack;
mod status;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::config::KubeConfigOptions;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, Config};
use shipway_engine::Targets;
use shipway_exec::{Result, ResultExt};
use shipway_exec_kube::has_kubeconfig;
use shipway_project::Request;

use crate::context::Context;
pub use crate::install::installation;

const RUNS_AT_ONCE: u16 = 4;
/// After a failure of the controller's own requests. A run that fails has a schedule of its own.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Runs until it is told to end. It needs a runtime with a worker thread.
pub async fn run(request: Request, targets: Targets) -> Result<()> {
    let config = find_cluster(request.selection.place.context.clone()).await?;
    let client = Client::try_from(config.clone()).cannot("reach the cluster")?;
    let controller = Controller::new(Api::all(client.clone()), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(RUNS_AT_ONCE))
        .shutdown_on_signal();
    let context = Arc::new(Context { client, config, request, targets, schedule: Default::default() });
    let results = controller.run(reconcile::reconcile, |_, _, _| Action::requeue(RETRY_AFTER), context);
    let mut results = std::pin::pin!(results);
    while let Some(result) = results.next().await {
        if let Err(error) = result {
            tracing::warn!(%error, "cannot reconcile");
        }
    }
    Ok(())
}

async fn find_cluster(context: Option<String>) -> Result<Config> {
    if context.is_some() || has_kubeconfig() {
        Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await.cannot("find the cluster")
    } else {
        Config::incluster().cannot("find the cluster")
    }
}
