//! Keeps a cluster on the packages that its Shipments list, with the same engine as the command line.

use k8s_openapi::api::core::v1::Namespace;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::config::KubeConfigOptions;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, Config, ResourceExt};
use shipway_engine::{Request, Targets};
use shipway_exec::{Result, ResultExt};
use shipway_exec_kube::has_kubeconfig;

use crate::shipment::{Shipment, resource};
use crate::status::Reporter;

mod deploy;
mod install;
mod shipment;
mod status;

pub use install::installation;

const FINALIZER: &str = "shipway.dev/remove";

struct Context {
    client: Client,
    config: Config,
    /// What the controller was started with, such as its mirrors.
    request: Request,
    targets: Targets,
    /// By UID. Writing a status wakes the controller too, and that must start no run.
    schedule: Mutex<HashMap<String, Due>>,
}

#[derive(Clone, Copy)]
struct Due {
    generation: Option<i64>,
    at: Instant,
    failures: u32,
}

/// Runs until it is told to end.
pub async fn run(request: Request, targets: Targets) -> Result<()> {
    let context = request.selection.place.context.clone();
    let config = if context.is_some() || has_kubeconfig() {
        Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() })
            .await
            .cannot("find the cluster")?
    } else {
        Config::incluster().cannot("find the cluster")?
    };
    let client = Client::try_from(config.clone()).cannot("reach the cluster")?;
    let controller =
        Controller::new_with(Api::all_with(client.clone(), &resource()), watcher::Config::default(), resource())
            .with_config(controller::Config::default().concurrency(4));
    let context = Arc::new(Context { client, config, request, targets, schedule: Mutex::default() });
    let results =
        controller.shutdown_on_signal().run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), context);
    results.for_each(async |result| drop(result.inspect_err(|error| tracing::warn!(%error, "cannot reconcile")))).await;
    Ok(())
}

async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action> {
    let (uid, generation) = (object.uid().unwrap_or_default(), object.metadata.generation);
    let due = context
        .schedule
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .get(&uid)
        .copied()
        .filter(|due| due.generation == generation);
    if let Some(due) = due.filter(|due| due.at > Instant::now()) {
        return Ok(Action::requeue(due.at - Instant::now()));
    }
    let shipment = Shipment::read(&object)?;
    let mut status = Reporter::new(&context.client, &object);
    let (is_deleted, is_guarded) =
        (object.metadata.deletion_timestamp.is_some(), object.finalizers().iter().any(|name| name == FINALIZER));
    if shipment.spec.suspend && !is_deleted || is_deleted && !is_guarded {
        return Ok(Action::await_change());
    }
    if !is_guarded {
        status.set_finalizer(true).await?;
    }
    status.begin().await?;

    // A run's futures stay on one thread, and reading a stack blocks.
    let (own, shared) = (shipment.clone(), Arc::clone(&context));
    let run = move || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map(|runtime| runtime.block_on(deploy::run(&own, is_deleted, &shared)))
    };
    let outcome = tokio::task::spawn_blocking(run).await.cannot("finish a run")?.cannot("start a run")?;
    tracing::info!(shipment = %shipment.name, namespace = %shipment.namespace, reason = outcome.reason, "{}", outcome.message);
    // A namespace that is being deleted takes the account with it, and must not wait for ever for a run that needs that.
    let is_abandoned = async || {
        let namespace = Api::<Namespace>::all(context.client.clone()).get_metadata(&shipment.namespace).await;
        namespace.is_ok_and(|namespace| namespace.metadata.deletion_timestamp.is_some())
    };
    if is_deleted && (outcome.is_ready() || is_abandoned().await) {
        context.schedule.lock().unwrap_or_else(PoisonError::into_inner).remove(&uid);
        return status.set_finalizer(false).await.map(|()| Action::await_change());
    }
    let failures =
        if outcome.is_ready() || outcome.is_stalled && !is_deleted { 0 } else { due.map_or(1, |due| due.failures + 1) };
    let pause = if failures == 0 {
        shipment.interval()
    } else {
        Duration::from_secs(1 << failures.min(8)).min(shipment.interval())
    };
    status.end(&outcome).await?;
    context
        .schedule
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(uid, Due { generation, at: Instant::now() + pause, failures });
    Ok(Action::requeue(pause))
}
