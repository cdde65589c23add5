//! One run for one Shipment, with its service account's rights alone.

use std::collections::HashSet;

use kube::CustomResourceExt;
use shipway_engine::{Deployed, Desired};
use shipway_exec::{Event, Settings};
use shipway_project::Project;
use shipway_schema::{Category, Goal, Op, OpId};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::context::Context;
use crate::outcome::{Ending, Outcome, PackageOutcome};
use crate::shipment::Shipment;
use crate::stack;

pub(crate) async fn run(shipment: &Shipment, context: &Context) -> Outcome {
    let project = match stack::load(shipment, context).await {
        Ok(project) => project,
        Err(failure) => return Outcome::failed(&failure, Ending::FetchFailed),
    };
    let (sender, events) = tokio::sync::mpsc::unbounded_channel();
    let settings = Settings { timeout: shipment.timeout(), events: Some(sender), ..Settings::default() };
    let mut altered = false;
    let deploy = async {
        let mut deployed = Deployed::open(&project.location, &context.targets).await?;
        let desired = desired(shipment, &project);
        shipway_engine::run(&mut deployed, &desired, &settings, |summary| altered = summary.alters).await?;
        Ok(deployed.state.revision)
    };
    match deploy.await {
        Ok(revision) => Outcome {
            ending: Ending::Deployed,
            message: format!("revision {revision} is ready"),
            packages: Some(packages(&project, |_| true)),
            altered,
        },
        Err(failure) => {
            let succeeded = succeeded(events);
            let ops = project.blueprint.ops();
            let is_ready = |package: &Category| {
                ops.iter().filter(|op| op.provides.contains(package)).all(|op| succeeded.contains(&op.id))
            };
            Outcome { packages: Some(packages(&project, is_ready)), ..Outcome::failed(&failure, Ending::DeployFailed) }
        }
    }
}

fn desired(shipment: &Shipment, project: &Project) -> Desired {
    let spec = &shipment.spec;
    let goal = if shipment.is_deleted() {
        Goal { down: true, ..Goal::default() }
    } else {
        Goal { layers: spec.layers.clone(), keeps_all: !spec.prune, ..Goal::default() }
    };
    let may_replace = spec.force;
    let desired = Desired { folder: None, ..project.desired(&goal) };
    desired.adjusted(move |op| {
        // Every Shipment would go with it.
        let defines_shipments = defines_shipments(op);
        op.never_pruned |= defines_shipments;
        if defines_shipments || !may_replace {
            op.forbid_replacing();
        }
    })
}

fn defines_shipments(op: &Op) -> bool {
    op.object().is_some_and(|object| object.is_definition() && object.name() == Some(Shipment::crd_name()))
}

fn succeeded(mut events: UnboundedReceiver<Event>) -> HashSet<OpId> {
    let mut succeeded = HashSet::new();
    while let Ok(event) = events.try_recv() {
        if let Event::Finished { op, outcome, .. } = event
            && outcome != shipway_exec::Outcome::Failed
        {
            succeeded.insert(op);
        }
    }
    succeeded
}

/// In the order in which they are deployed.
fn packages(project: &Project, is_ready: impl Fn(&Category) -> bool) -> Vec<PackageOutcome> {
    let resolutions = project.blueprint.packages.all.iter().rev().map(|package| package.resolution.clone());
    resolutions
        .map(|resolution| PackageOutcome { is_ready: is_ready(&Category::package(&resolution.name)), resolution })
        .collect()
}
