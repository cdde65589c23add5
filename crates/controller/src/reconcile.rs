//! What the controller does when a Shipment has changed, or its time has come.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::controller::Action;
use kube::runtime::finalizer::{self, Event, finalizer};
use kube::{Api, ResourceExt};
use shipway_exec::{Error, Result, ResultExt};
use tokio::runtime::Handle;

use crate::context::Context;
use crate::deploy;
use crate::outcome::Outcome;
use crate::shipment::Shipment;
use crate::status::Reporter;

const FINALIZER: &str = "shipway.dev/remove";

/// Why a Shipment keeps its finalizer for now.
#[derive(Debug, thiserror::Error)]
enum Unfinished {
    #[error("its removal is to be tried again")]
    Retry(Action),
    #[error(transparent)]
    Failed(#[from] Error),
}

pub(crate) async fn reconcile(shipment: Arc<Shipment>, context: Arc<Context>) -> Result<Action> {
    if let Some(time_left) = context.schedule.time_left(&shipment) {
        return Ok(Action::requeue(time_left));
    }
    if shipment.spec.suspend && !shipment.is_deleted() {
        return Ok(Action::await_change());
    }
    let api = Api::namespaced(context.client.clone(), &shipment.namespace().unwrap_or_default());
    let handle = async |event| match event {
        Event::Apply(shipment) => Ok(apply(&shipment, &context).await?),
        Event::Cleanup(shipment) => remove(&shipment, &context).await,
    };
    match finalizer(&api, FINALIZER, shipment, handle).await {
        Err(finalizer::Error::CleanupFailed(Unfinished::Retry(action))) => Ok(action),
        result => result.cannot("reconcile a Shipment"),
    }
}

async fn apply(shipment: &Arc<Shipment>, context: &Arc<Context>) -> Result<Action> {
    let mut status = Reporter::new(&context.client, shipment);
    status.begin().await?;
    let outcome = run(shipment, context).await?;
    status.end(&outcome).await?;
    let schedule = &context.schedule;
    let pause = if outcome.is_ready() || outcome.is_stalled() {
        schedule.at_its_interval(shipment)
    } else {
        schedule.retry(shipment)
    };
    Ok(Action::requeue(pause))
}

async fn remove(shipment: &Arc<Shipment>, context: &Arc<Context>) -> Result<Action, Unfinished> {
    let mut status = Reporter::new(&context.client, shipment);
    status.begin().await?;
    let outcome = run(shipment, context).await?;
    if outcome.is_ready() || is_abandoned(shipment, context).await {
        context.schedule.remove(shipment);
        return Ok(Action::await_change());
    }
    status.end(&outcome).await?;
    Err(Unfinished::Retry(Action::requeue(context.schedule.retry(shipment))))
}

/// A namespace that is being deleted takes the account with it, and must not wait for ever for a run that needs that.
async fn is_abandoned(shipment: &Shipment, context: &Context) -> bool {
    let namespaces = Api::<Namespace>::all(context.client.clone());
    let namespace = namespaces.get_metadata(&shipment.namespace().unwrap_or_default()).await;
    namespace.is_ok_and(|namespace| namespace.metadata.deletion_timestamp.is_some())
}

/// Each run has a thread of its own, since reading a stack blocks. Its timers and connections are the one runtime's.
async fn run(shipment: &Arc<Shipment>, context: &Arc<Context>) -> Result<Outcome> {
    let on_its_thread = {
        let shipment = Arc::clone(shipment);
        let context = Arc::clone(context);
        move || Handle::current().block_on(deploy::run(&shipment, &context))
    };
    let outcome = tokio::task::spawn_blocking(on_its_thread).await.cannot("finish a run")?;
    let namespace = shipment.namespace().unwrap_or_default();
    tracing::info!(shipment = %shipment.name_any(), %namespace, reason = outcome.ending.as_str(), "{}", outcome.message);
    Ok(outcome)
}
