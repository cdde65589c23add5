//! Deploys an earlier revision as a new one.

use std::collections::{BTreeMap, BTreeSet};

use shipway_planner::Goal;
use shipway_schema::{Expr, Name};
use shipway_stackfile::{Commands, read_secrets};

use crate::{Deployed, Failure, Project, Reading, Request};

impl Deployed {
    /// The project and the goal of a rollback. Each secret is read from its source if `located` has one here, and is as
    /// it was last deployed otherwise.
    pub fn rollback(
        &self,
        located: Project,
        request: &Request,
        revision: Option<u64>,
    ) -> Result<(Project, Goal), Failure> {
        let (number, ops, held) = shipway_planner::rollback(&self.state, revision)?;
        let (mut used, mut secrets) = (BTreeSet::new(), BTreeMap::new());
        ops.iter().for_each(|op| Expr::secrets(&op.spec, &mut used));
        secrets.extend(used.into_iter().map(|name| (name.to_owned(), self.state.secrets.named.get(name).cloned())));
        // A stack that has mistakes, as one that is rolled back may, still tells where its secrets are.
        let has_packages = located.stack.as_ref().is_some_and(|stack| !stack.packages.is_empty());
        let whole = has_packages.then(|| Project::read(request, &self.targets, Reading::Everything).ok()).flatten();
        let mut todays = whole.map(|(whole, ..)| whole.secrets).unwrap_or_default();
        if let Some(stack) = &located.stack {
            let known = |name: &Name| todays.get(name.as_str())?.clone();
            todays.extend(read_secrets(
                stack,
                &located.place.connection.folder,
                Commands::Run,
                &known,
                &mut Vec::new(),
            ));
        }
        todays.retain(|name, secret| secret.is_some() && !name.starts_with("manifests."));
        let recalled = secrets.iter().filter(|(name, secret)| {
            secret.is_some() && !todays.contains_key(*name) && !name.starts_with("manifests.")
        });
        let mut notices: Vec<_> = recalled
            .map(|(name, _)| {
                (
                    format!("secret {name}"),
                    "its source cannot be read here, so it is as it was last deployed".to_owned(),
                )
            })
            .collect();
        notices.push((
            format!("rollback to {number}"),
            "it uses today's secrets and resources, with their outputs, leaves volumes alone, and runs no job".into(),
        ));
        secrets.extend(todays);
        let goal = Goal {
            held,
            protect: located.stack.as_ref().is_some_and(|stack| stack.environment.protect),
            ..Goal::default()
        };
        let mut project = located;
        project.notices = notices;
        (project.stack, project.given, project.command) = (None, Some(ops), Some(format!("rollback to {number}")));
        (project.secrets, project.blobs, project.renames) = (secrets, self.state.files.clone(), BTreeMap::new());
        Ok((project, goal))
    }
}
