//! Lowers a stack for the deployment that a run has observed.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use shipway_engine::{Declare, Failure, Inquiry, Strictness};
use shipway_exec::{Error, Reason};
use shipway_planner::{Inputs, Lowered, lower};
use shipway_schema::{Category, Mistake, Op, Problem, Section, Sources};

use crate::Blueprint;
use crate::prepare::Preparer;

/// A `prepare` step's result may add resources that have steps of their own.
const MOST_ROUNDS: usize = 10;

pub(crate) struct StackOps {
    pub blueprint: Arc<Blueprint>,
    pub sources: Arc<Sources>,
    pub preparer: Preparer,
}

#[async_trait(?Send)]
impl Declare for StackOps {
    async fn ops(&self, inquiry: Inquiry<'_>) -> Result<Vec<Op>, Failure> {
        let state = inquiry.state;
        let mut prepared = BTreeMap::new();
        for _ in 0..MOST_ROUNDS {
            let inputs =
                Inputs { site: &state.site, origins: &state.origins, prepared: &prepared, ..self.blueprint.inputs() };
            let Lowered { ops, mut problems, unread_files, unprepared, .. } = lower(inputs);
            if inquiry.strictness == Strictness::Draft {
                problems.retain(|problem| problem.mistake == Mistake::Overreach);
            }
            // The stack's own files were read when it was loaded.
            let unread =
                |path| Problem::unplaced(format!("a `prepare` step's result cannot name a file, such as {path:?}"));
            problems.extend(unread_files.into_keys().map(unread));
            if !problems.is_empty() {
                return Err(Failure::input(problems, Sources::clone(&self.sources)));
            }
            if unprepared.is_empty() {
                if inquiry.strictness == Strictness::Final && !inquiry.goal.down {
                    self.check_something_is_deployed(&ops, inquiry)?;
                    self.check_variant_is_named(inquiry)?;
                }
                return Ok(ops);
            }
            prepared.extend(self.preparer.results(&unprepared, inquiry).await?);
        }
        Err(Error::refused(format!("`prepare` steps add resources with further steps, more than {MOST_ROUNDS} deep"))
            .into())
    }
}

impl StackOps {
    /// With the wrong variant or layer every package is empty, and a run would prune all that is deployed.
    fn check_something_is_deployed(&self, ops: &[Op], inquiry: Inquiry<'_>) -> Result<(), Error> {
        let has_work = |op: &Op| inquiry.goal.has_layer_of(op) && op.id.section() != Section::Outputs;
        if self.blueprint.packages.all.is_empty() || ops.iter().any(has_work) {
            return Ok(());
        }
        let reasons =
            self.blueprint.skipped_packages().into_iter().map(|note| format!("{}: {}", note.about, note.text));
        Err(Error::refused("all packages are empty here, so nothing is deployed and nothing is pruned")
            .because(Reason::NothingToDeploy)
            .with_log(reasons.collect())
            .hint("check --variant and --layers"))
    }

    /// A `--variant` that was forgotten or misspelled would prune a package that has only named variants.
    fn check_variant_is_named(&self, inquiry: Inquiry<'_>) -> Result<(), Error> {
        let packages = &self.blueprint.packages.all;
        if self.blueprint.stack.variants.is_chosen
            || packages.iter().any(|package| package.resolution.variant.is_some())
        {
            return Ok(());
        }
        for name in packages.iter().filter(|package| package.stack.is_none()).map(|package| package.name()) {
            let category = Category::package(name);
            if inquiry.state.live().any(|record| record.op.provides.contains(&category)) {
                let message =
                    format!("the package {name} is deployed, and --variant names no variant that anything has");
                return Err(
                    Error::refused(message).hint("name its variant. To remove the package, take it out of the file")
                );
            }
        }
        Ok(())
    }
}
