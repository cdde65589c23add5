//! Finds a deployment for a command that deploys nothing.

use std::collections::HashSet;
use std::path::PathBuf;

use shipway_engine::{Deployed, Desired, Failure, Location, Targets};
use shipway_exec::Error;
use shipway_schema::stack::Stack;
use shipway_schema::{DeleteData, Deployment, Goal, Kind, Op};
use shipway_stackfile::Selection;
use shipway_state::State;

use crate::project::protected_as;
use crate::source::{Found, Source};
use crate::{Blueprint, Request};

/// Where a deployment is. No secret and no other file was read to find out, and with a name no stack file either.
pub struct Located {
    pub location: Location,
    /// None for a deployment that is known only by its name.
    blueprint: Option<Blueprint>,
    folder: FolderClaim,
    /// Nothing says where the deployment is, so its place is only the default.
    is_place_assumed: bool,
}

/// How sure it is that the folder at hand is the one that the deployment came from.
#[derive(Clone, Copy)]
enum FolderClaim {
    /// The user has named it, or its stack file has named the deployment.
    Sure,
    /// It has a stack file, but `--name` may mean another stack's deployment.
    IfItsStackFits,
    Absent,
}

impl Located {
    pub async fn find(request: &Request, targets: &Targets) -> Result<Self, Failure> {
        let selection = Selection { locate_only: true, ..request.selection.clone() };
        let source = Source::of(request);
        let Found { loaded, folder, .. } = source.read(request, &selection, targets).await?;
        let is_place_given = selection.target.is_some() || selection.place.context.is_some();

        match (loaded.stack, &selection.name) {
            (Some(stack), _) if loaded.problems.is_empty() => {
                let is_default = stack.environment.name.as_str() == Deployment::DEFAULT_ENVIRONMENT;
                let is_sure = request.file.is_some() || selection.name.is_none();
                Ok(Self {
                    location: request.location(&stack.name, &stack.environment, &folder)?,
                    blueprint: Some(Blueprint::new(stack, loaded.built_in, targets)),
                    folder: if is_sure { FolderClaim::Sure } else { FolderClaim::IfItsStackFits },
                    is_place_assumed: !is_place_given && !is_default && source.takes_any_environment(),
                })
            }
            (stack, Some(name))
                if request.file.is_none() && is_silent(&source, stack.as_ref(), &selection, targets) =>
            {
                Ok(Self {
                    location: request.location(name, &selection.bare_environment(targets.profiles())?, &folder)?,
                    blueprint: None,
                    folder: FolderClaim::Absent,
                    is_place_assumed: !is_place_given,
                })
            }
            _ => Err(Failure::input(loaded.problems, loaded.sources)),
        }
    }

    /// Refuses to report that there is nothing to remove, where the deployment may well be elsewhere.
    pub fn require_found(&self, deployed: &Deployed) -> Result<(), Error> {
        if !self.is_place_assumed || deployed.exists() || deployed.has_leftovers() {
            return Ok(());
        }
        let Deployment { stack, environment } = &deployed.state.deployment;
        let looked_at = deployed.backend.describe();
        Err(Error::refused(format!("nothing says where {stack} → {environment} is, and {looked_at} does not have it"))
            .hint("name its place with --target, and on a cluster --context; or run this beside its stack file"))
    }

    /// What a run that removes the deployment is given.
    pub fn down(&self, state: &State, delete_data: DeleteData) -> Desired {
        let goal = Goal { down: true, delete_data, ..Goal::default() };
        let Some(blueprint) = &self.blueprint else { return Desired::new(Vec::new(), goal) };
        let ops = blueprint.ops();
        Desired { folder: self.folder_for(state, &ops), ..protected_as(blueprint, Desired::new(ops, goal)) }
    }

    pub(crate) fn stack(&self) -> Option<&Stack> {
        self.blueprint.as_ref().map(|blueprint| &blueprint.stack)
    }

    /// The stack's folder, if it is that of the deployment which has `state`.
    pub(crate) fn folder(&self, state: &State) -> Option<PathBuf> {
        self.folder_for(state, &self.blueprint.as_ref()?.ops())
    }

    fn folder_for(&self, state: &State, declared: &[Op]) -> Option<PathBuf> {
        let is_its_folder = match self.folder {
            FolderClaim::Sure => true,
            FolderClaim::IfItsStackFits => declares_users_of_the_folder(self.stack()?, declared, state),
            FolderClaim::Absent => false,
        };
        is_its_folder.then(|| self.location.connection.folder.clone())
    }
}

/// Whether each recorded op that may reach into the stack's folder is one that the file has too. Packages are not read,
/// so theirs count if the file has any package.
fn declares_users_of_the_folder(stack: &Stack, declared: &[Op], state: &State) -> bool {
    let declared: HashSet<_> = declared.iter().map(|op| (&op.id, &op.op_type)).collect();
    let may_use_folder =
        |op: &&Op| op.id.kind() == Some(Kind::Ops) || op.resource().is_some_and(|resource| resource.has_local_step());
    let mut users = state.all().map(|record| &record.op).filter(may_use_folder);
    users.all(|op| op.id.package().is_some() && !stack.packages.is_empty() || declared.contains(&(&op.id, &op.op_type)))
}

/// Whether there is no stack file, or a sound one that lacks the environment. A broken one may name another place, or
/// protect something. `as_asked` is what the file gave for the environment.
fn is_silent(source: &Source<'_>, as_asked: Option<&Stack>, selection: &Selection, targets: &Targets) -> bool {
    let Source::StackFile(path) = source else { return false };
    let by_default = Selection { environment: None, ..selection.clone() };
    let is_sound = || shipway_stackfile::load(path, &by_default, targets.profiles()).problems.is_empty();
    path.symlink_metadata().is_err() || as_asked.is_none() && is_sound()
}
