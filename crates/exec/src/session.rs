//! A plan, and all that it is carried out with.

use std::collections::HashSet;

use shipway_schema::{Op, OpOrder, Plan, Resolved, SecretValues};
use shipway_state::State;

use crate::pass::Pass;
use crate::{Error, Result, Run, Settings, Sites};

/// Give it to [`preview`](crate::preview()), and then to [`execute`](crate::execute).
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub plan: &'a Plan,
    /// As it was before the run.
    pub state: &'a State,
    pub sites: &'a Sites,
    pub secrets: &'a SecretValues,
    pub settings: &'a Settings,
}

impl<'a> Session<'a> {
    pub(crate) fn pass(self) -> Pass<'a> {
        Pass::new(self.plan, self.state, self.secrets, self.settings)
    }

    /// Gives `work` the [`Run`] that the executor of `op` would get. It is for tests, and records nothing.
    pub async fn rehearse<T>(self, op: &Op, work: impl AsyncFnOnce(&Run<'_>) -> T) -> T {
        let pass = self.pass();
        work(&Run::new(&pass, self.sites.inside(), op, Resolved::new(&op.spec, &pass))).await
    }

    /// Orders the plan's ops, and refuses them if any cannot run.
    pub(crate) fn order(self) -> Result<OpOrder> {
        let ops = &self.plan.ops;
        let planned: HashSet<_> = ops.iter().map(|op| &op.id).collect();
        let was_applied = |op| self.state.records.get(op).is_some_and(|record| record.applied.is_some());
        for op in ops {
            self.sites.executor(op)?;
            if let Some(need) = op.needs.iter().find(|need| !planned.contains(&need.op) && !was_applied(&need.op)) {
                return Err(Error::refused(format!(
                    "{} needs the output {:?} of {}, which is neither in the plan nor deployed",
                    op.id, need.name, need.op
                )));
            }
        }
        OpOrder::new(&ops.iter().collect::<Vec<_>>()).map_err(|cycles| {
            let cycle = &cycles[0];
            let path: Vec<_> = cycle.iter().chain(cycle.first()).map(|&op| ops[op].id.as_str()).collect();
            Error::refused(format!("a cycle: {}", path.join(" → ")))
        })
    }
}
