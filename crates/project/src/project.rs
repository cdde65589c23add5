//! A stack that is free of mistakes, in one environment.

use std::path::PathBuf;
use std::sync::Arc;

use shipway_engine::{Desired, Failure, Location, Note};
use shipway_exec::Rendered;
use shipway_policy::Policy;
use shipway_schema::stack::{Blocks, Stack};
use shipway_schema::{Blobs, Goal, Kind, OpId, SecretValues, Sources};
use shipway_state::State;

use crate::Blueprint;
use crate::declaring::StackOps;
use crate::prepare::{Preparer, Results};

#[derive(Clone)]
pub struct Project {
    pub location: Location,
    pub blueprint: Arc<Blueprint>,
    /// The files that the stack was read from.
    pub paths: Vec<PathBuf>,
    pub(crate) secrets: SecretValues,
    /// The content of the files that the stack mounts.
    pub(crate) files: Blobs,
    /// What does not carry over from another tool's file.
    pub(crate) notices: Vec<Note>,
    pub(crate) sources: Arc<Sources>,
    /// Its program was told that a value is not known, so it may have left something out.
    pub(crate) is_incomplete: bool,
    pub(crate) prepared: Results,
}

impl Project {
    pub fn stack(&self) -> &Stack {
        &self.blueprint.stack
    }

    /// What a run that deploys it is given.
    pub fn desired(&self, goal: &Goal) -> Desired {
        let blueprint = &self.blueprint;
        let preparer = Preparer {
            location: self.location.clone(),
            targets: blueprint.targets.clone(),
            files: self.files.clone(),
            results: self.prepared.clone(),
        };
        let ops = StackOps { blueprint: Arc::clone(blueprint), sources: Arc::clone(&self.sources), preparer };
        let goal = Goal { keeps_all: goal.keeps_all || self.is_incomplete, ..goal.clone() };
        let deployed_packages = blueprint.packages.all.iter().filter(|package| package.resolution.skipped.is_none());
        Desired {
            files: self.files.clone(),
            secrets: self.secrets.clone(),
            packages: deployed_packages.map(|package| package.name().clone()).collect(),
            notes: self.notes(),
            folder: Some(self.location.connection.folder.clone()),
            commit: blueprint.folder.vcs.as_ref().map(|vcs| vcs.revision.clone()),
            ..protected_as(blueprint, Desired::new(ops, goal))
        }
    }

    /// The stack as documents for other tools. Without `reveal`, they hold no secret.
    pub fn render(&self, goal: &Goal, reveal: bool) -> Result<Rendered, Failure> {
        let targets = &self.blueprint.targets;
        let connection = &self.location.connection;
        let state = State::offline(connection.deployment.clone());
        let plan = shipway_planner::plan(self.blueprint.ops(), self.files.clone(), &state, goal, &Policy::default())?;
        let target = targets.get(&self.location.target)?;
        let rendered = target.render(connection, &plan, reveal.then_some(&self.secrets));
        Ok(rendered.map_err(|error| match targets.first_that(|can| can.renders) {
            Some(able) if !target.capabilities().renders => error.hint(format!("add --target {able}")),
            _ => error,
        })?)
    }

    /// What of the stack has no effect here.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = self.notes_on_blocks();
        notes.extend(self.notices.clone());
        notes.extend(self.blueprint.skipped_packages());
        if self.is_incomplete {
            let text =
                "it awaited a value that only a deploy will tell, so this plan is incomplete and lists no deletions";
            notes.push(Note::new("program", text));
        }
        let empty = self.blueprint.folder.manifests.iter().filter(|(_, objects)| objects.is_empty());
        let title = |id: &OpId| format!("manifests {}", id.entry_name());
        notes.extend(empty.map(|(id, _)| Note::new(title(id), "skipped, since there is no object in it")));
        notes
    }

    fn notes_on_blocks(&self) -> Vec<Note> {
        let entries = &self.stack().entries;
        let mut notes = Vec::new();
        let mut add = |kind: Kind, name, blocks: &Blocks| {
            for target in blocks.keys().filter(|target| **target != self.location.target) {
                let about = format!("{} {name}", kind.singular());
                notes.push(Note::new(about, format!("the `{target}` block applies to that target")));
            }
        };
        for (name, service) in &entries.services {
            add(Kind::Services, name, &service.workload.main.blocks);
        }
        for (name, job) in &entries.jobs {
            add(Kind::Jobs, name, &job.workload.main.blocks);
        }
        for (name, volume) in &entries.volumes {
            add(Kind::Volumes, name, &volume.blocks);
        }
        notes
    }
}

/// Adds what the stack says of its data: what is protected, and what was renamed.
pub(crate) fn protected_as(blueprint: &Blueprint, mut desired: Desired) -> Desired {
    let stack = &blueprint.stack;
    let protected = stack.entries.manifests.iter().filter(|(_, entry)| entry.protect);
    desired.protected_manifests =
        protected.map(|(name, _)| OpId::of_entry(None, Kind::Manifests, name).to_string()).collect();
    desired.goal.protect |= stack.environment.protect;
    desired.renames = blueprint.renames();
    desired
}
