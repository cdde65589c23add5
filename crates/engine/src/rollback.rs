//! Deploys an earlier revision as a new one.

use std::collections::{BTreeMap, BTreeSet};

use shipway_planner::Goal;
use shipway_schema::Expr;
use shipway_stackfile::{Commands, read_secrets};

use crate::{Deployed, Failure, Project};

impl Deployed {
    /// The project and the goal of a rollback. Each secret is read from its source if `located` has one here, and is as
    /// it was last deployed otherwise.
    pub fn rollback(&self, located: Project, revision: Option<u64>) -> Result<(Project, Goal), Failure> {
        let (number, ops, held) = shipway_planner::rollback(&self.state, revision)?;
        let (mut used, mut secrets) = (BTreeSet::new(), BTreeMap::new());
        ops.iter().for_each(|op| Expr::secrets(&op.spec, &mut used));
        secrets.extend(used.into_iter().map(|name| (name.to_owned(), self.state.secrets.named.get(name).cloned())));
        let todays = located.stack.iter().flat_map(|stack| {
            read_secrets(stack, &located.place.connection.folder, Commands::Run, &|_| None, &mut Vec::new())
        });
        secrets.extend(todays.filter(|(_, secret)| secret.is_some()));
        let goal = Goal {
            held,
            protect: located.stack.as_ref().is_some_and(|stack| stack.environment.protect),
            ..Goal::default()
        };
        let mut project = located;
        (project.stack, project.given, project.command) = (None, Some(ops), Some(format!("rollback to {number}")));
        (project.secrets, project.blobs, project.renames) = (secrets, self.state.files.clone(), BTreeMap::new());
        Ok((project, goal))
    }
}
