//! The order of a run's steps, and when it can do without the lock.

use shipway_exec::Settings;

use crate::deployed::Freshness;
use crate::execute::{Ending, completes_an_earlier_run, confirm, execute};
use crate::{Deployed, Desired, Failure, Prepared, Summary, prepare};

/// Brings the deployment to what is desired. `announce` is shown the plan that is carried out, just before it is.
///
/// Where nothing changes, it takes no lock and writes nothing, and only makes sure that all is ready.
pub async fn run(
    deployed: &mut Deployed,
    desired: &Desired,
    settings: &Settings,
    announce: impl FnOnce(&Summary),
) -> Result<(), Failure> {
    let follows_a_round = deployed.holds_lock();
    let mut result = carry_out(deployed, desired, settings, Ending::Revision, announce).await;
    if follows_a_round {
        result = result.map_err(Failure::after_changes);
    }
    deployed.unlock(result).await
}

/// Carries out a part of a run, for a source that must see values of the deployment before it can tell the rest.
///
/// It keeps the lock if it takes it, and makes no revision. End with [`run()`], or with [`Deployed::unlock`].
pub async fn run_round(
    deployed: &mut Deployed,
    desired: &Desired,
    settings: &Settings,
    announce: impl FnOnce(&Summary),
) -> Result<(), Failure> {
    carry_out(deployed, desired, settings, Ending::MoreToCome, announce).await?;
    if deployed.holds_lock() {
        deployed.observe().await?;
    }
    Ok(())
}

async fn carry_out(
    deployed: &mut Deployed,
    desired: &Desired,
    settings: &Settings,
    ending: Ending,
    announce: impl FnOnce(&Summary),
) -> Result<(), Failure> {
    let mut prepared = prepare(deployed, desired, settings).await?;
    let report = if needs_lock(deployed, desired, &prepared, ending) {
        if deployed.lock().await? == Freshness::ObservedAgain {
            prepared = prepare(deployed, desired, settings).await?;
        }
        announce(&prepared.summary);
        execute(deployed, desired, prepared, ending).await
    } else {
        announce(&prepared.summary);
        confirm(deployed, desired, prepared).await
    };
    if report.succeeded() { Ok(()) } else { Err(Failure::During(report)) }
}

fn needs_lock(deployed: &Deployed, desired: &Desired, prepared: &Prepared, ending: Ending) -> bool {
    let has_to_conclude =
        || deployed.holds_lock() || deployed.has_leftovers() || completes_an_earlier_run(deployed, &desired.goal);
    prepared.previewed.writes || ending == Ending::Revision && has_to_conclude()
}
