//! Holds a run to the plan that someone has reviewed.

use shipway_exec::Error;
use shipway_schema::Change;
use shipway_state::Base;

use crate::Deployed;

/// What a saved plan was made against, and what it showed.
#[derive(Clone)]
pub struct Approval {
    /// See [`Deployed::site_identities`].
    pub sites: [String; 2],
    pub base: Base,
    pub changes: Vec<Change>,
}

fn refusal(message: impl Into<String>) -> Error {
    Error::refused(message).note("Nothing was changed.").hint("make a new plan")
}

impl Approval {
    /// Refuses any deployment but the very one that the plan was made for, as it was then.
    pub(crate) async fn check_deployment(&self, deployed: &Deployed) -> Result<(), Error> {
        if deployed.site_identities().await? != self.sites {
            let here = deployed.backend.describe();
            return Err(refusal(format!(
                "the plan was made for another engine, cluster or namespace than this {here}"
            )));
        }
        let then = self.base.revision;
        let now = deployed.state.revision;
        if then != now {
            return Err(refusal(format!(
                "the plan is stale: it was made against revision {then}, and the deployment is at {now}"
            )));
        }
        if deployed.base() != self.base {
            return Err(refusal("the plan is stale: another run has written to the deployment since"));
        }
        Ok(())
    }

    /// Refuses harm that the reviewer was not shown.
    pub(crate) fn check_changes(&self, changes: &[Change]) -> Result<(), Error> {
        let Some((harm, change)) = shipway_policy::unreviewed(&self.changes, changes) else { return Ok(()) };
        Err(refusal(format!(
            "applying the plan now would {} {}, which it did not show",
            harm.verb(),
            change.description
        )))
    }
}
