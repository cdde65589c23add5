//! What the ops share during one pass over a plan: a preview, or an execution.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use shipway_schema::{
    Category, Lookup, Need, Op, OpId, Output, Outputs, Plan, Resolved, Scope, SecretValues, Stage, Tie,
};
use shipway_state::{Record, State};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Settings;
use crate::crashes::Activity;

/// An op's outputs, as far as this pass knows them.
pub(crate) struct Published {
    pub outputs: Outputs,
    /// An output that is not among them is absent, and not merely unknown.
    pub is_complete: bool,
}

pub(crate) struct Pass<'a> {
    pub plan: &'a Plan,
    /// As it was before the run.
    pub state: &'a State,
    pub settings: &'a Settings,
    secrets: &'a SecretValues,
    pub published: DashMap<OpId, Published>,
    pub activity: Activity,
    slots: Arc<Semaphore>,
    /// The categories that some op needs ready.
    awaited: OnceLock<HashSet<Category>>,
}

impl<'a> Pass<'a> {
    pub fn new(plan: &'a Plan, state: &'a State, secrets: &'a SecretValues, settings: &'a Settings) -> Self {
        Self {
            plan,
            state,
            settings,
            secrets,
            published: DashMap::new(),
            activity: Activity::default(),
            slots: Arc::new(Semaphore::new(settings.concurrency)),
            awaited: OnceLock::new(),
        }
    }

    pub fn is_awaited(&self, op: &Op) -> bool {
        let awaited = self.awaited.get_or_init(|| awaited_categories(self.plan));
        awaited.contains(&Category::from(&op.id)) || op.provides.iter().any(|category| awaited.contains(category))
    }

    pub async fn slot(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.slots).acquire_owned().await.ok()
    }

    pub fn publish(&self, op: &OpId, published: Published) {
        self.settings.redactor.add_outputs(&published.outputs);
        self.published.insert(op.clone(), published);
    }

    /// A recorded op's spec with today's values, or as it was where those cannot all be had.
    pub fn resolve_recorded(&self, record: &Record) -> Resolved {
        let today = Resolved::new(&record.op.spec, self);
        match record.latest() {
            Some(then) if !today.certain => Resolved { spec: then.spec.clone(), certain: true },
            _ => today,
        }
    }
}

fn awaited_categories(plan: &Plan) -> HashSet<Category> {
    let afters = plan.ops.iter().flat_map(|op| &op.after);
    let gates = afters.filter(|after| after.stage == Stage::Ready && after.tie != Tie::Wait);
    let needed = plan.ops.iter().flat_map(|op| &op.needs).map(|need| &need.op);
    // An op is revived only because a removal needs it.
    let revived = plan.revivals.iter().map(|op| &op.id);
    gates.map(|after| after.category.clone()).chain(needed.chain(revived).map(Category::from)).collect()
}

impl Scope for Pass<'_> {
    fn output(&self, need: &Need) -> Lookup {
        let pick = |outputs: &Outputs, is_complete: bool| match outputs.get(&need.name) {
            Some(output) => Lookup::Found(output.clone()),
            None if is_complete => Lookup::Absent,
            None => Lookup::Unknown,
        };
        if let Some(published) = self.published.get(&need.op) {
            return pick(&published.outputs, published.is_complete);
        }
        let recorded = self.state.records.get(&need.op).and_then(|record| record.outputs());
        recorded.map_or(Lookup::Unknown, |outputs| pick(outputs, true))
    }

    fn secret(&self, name: &str) -> Lookup {
        match self.secrets.get(name) {
            Some(Some(secret)) => Lookup::Found(Output::secret(secret.expose())),
            Some(None) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }
}
