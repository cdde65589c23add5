//! What the ops of one run share, and the walk that starts each when its predecessors end.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dashmap::DashMap;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use shipway_graph::Order;
use shipway_policy::Policy;
use shipway_schema::{
    Lookup, Need, Op, OpId, OpOrder, Output, Outputs, Plan, Record, Resolved, Scope, Secret, Stage, State, Tie,
};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::crashes::Activity;
use crate::{Error, Event, Redactor, Result, Sites};

/// How a run goes, apart from what it deploys.
#[derive(Clone)]
pub struct Settings {
    /// The most ops that work at once. One that only waits is not counted.
    pub concurrency: usize,
    /// How long a wait lasts where its op does not say.
    pub timeout: Duration,
    /// Look again at what tags mean, and run providers' steps again.
    pub refresh: bool,
    /// Take over what is in the target under a name that the stack wants.
    pub adopt: bool,
    /// The one that the plan was made with.
    pub policy: Arc<Policy>,
    /// Where programs on this machine run.
    pub folder: PathBuf,
    /// The ops that the user named.
    pub named: Vec<OpId>,
    pub events: Option<UnboundedSender<Event>>,
    /// Once cancelled, nothing new starts and waits end.
    pub cancel: CancellationToken,
    pub redactor: Redactor,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 16,
            timeout: Duration::from_secs(120),
            refresh: false,
            adopt: false,
            folder: PathBuf::new(),
            policy: Arc::default(),
            named: Vec::new(),
            events: None,
            cancel: CancellationToken::new(),
            redactor: Redactor::default(),
        }
    }
}

/// A plan and all that it is carried out with.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub plan: &'a Plan,
    /// As it was before the run.
    pub state: &'a State,
    pub sites: &'a Sites,
    /// `None` for an optional secret that is not set.
    pub secrets: &'a BTreeMap<String, Option<Secret>>,
    pub settings: &'a Settings,
}

/// One pass over a plan: a preview, or an execution.
pub(crate) struct Pass<'a> {
    pub session: Session<'a>,
    /// Each op's outputs, and whether those are all that it has.
    pub outputs: DashMap<OpId, (Outputs, bool)>,
    slots: Arc<Semaphore>,
    pub activity: Activity,
    /// The categories that some op needs ready.
    awaited: OnceLock<HashSet<String>>,
}

impl<'a> Pass<'a> {
    pub fn new(session: Session<'a>) -> Self {
        Self {
            session,
            outputs: DashMap::new(),
            slots: Arc::new(Semaphore::new(session.settings.concurrency)),
            activity: Activity::default(),
            awaited: OnceLock::new(),
        }
    }

    pub fn is_awaited(&self, op: &Op) -> bool {
        let awaited = self.awaited.get_or_init(|| {
            let Plan { ops, revivals, .. } = self.session.plan;
            let afters = ops.iter().flat_map(|op| &op.after);
            let gates = afters.filter(|after| after.stage == Stage::Ready && after.tie != Tie::Wait);
            let needed = ops.iter().flat_map(|op| &op.needs).map(|need| &need.op);
            // An op is revived only because a removal needs it.
            let needed = needed.chain(revivals.iter().map(|op| &op.id));
            gates.map(|after| after.category.clone()).chain(needed.map(OpId::to_string)).collect()
        });
        awaited.contains(op.id.as_str()) || op.provides.iter().any(|category| awaited.contains(category))
    }

    pub async fn slot(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.slots).acquire_owned().await.ok()
    }

    pub fn emit(&self, event: Event) {
        // Nobody may be listening any more, which is no reason to stop a deploy.
        self.session.settings.events.iter().for_each(|events| drop(events.send(event.clone())));
    }

    pub fn publish(&self, op: &OpId, outputs: Outputs, complete: bool) {
        self.session.settings.redactor.add_outputs(&outputs);
        self.outputs.insert(op.clone(), (outputs, complete));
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

impl Scope for Pass<'_> {
    fn output(&self, need: &Need) -> Lookup {
        let pick = |outputs: &Outputs, complete: bool| match outputs.get(&need.name) {
            Some(output) => Lookup::Found(output.clone()),
            None if complete => Lookup::Absent,
            None => Lookup::Unknown,
        };
        let recorded = || self.session.state.records.get(&need.op)?.applied.as_ref();
        match self.outputs.get(&need.op) {
            Some(current) => pick(&current.0, current.1),
            None => recorded().map_or(Lookup::Unknown, |applied| pick(&applied.outputs, true)),
        }
    }

    fn secret(&self, name: &str) -> Lookup {
        match self.session.secrets.get(name) {
            Some(Some(secret)) => Lookup::Found(Output::secret(secret.expose())),
            Some(None) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }
}

/// Orders a plan's ops, and refuses them if any cannot run.
pub(crate) fn order_of(ops: &[Op], sites: &Sites, state: &State) -> Result<OpOrder> {
    let ids: std::collections::HashSet<_> = ops.iter().map(|op| &op.id).collect();
    for op in ops {
        sites.executor(op)?;
        if let Some(need) = op.needs.iter().find(|need| {
            !ids.contains(&need.op) && state.records.get(&need.op).is_none_or(|record| record.applied.is_none())
        }) {
            return Err(Error::refused(format!(
                "{} needs the output {:?} of {}, which is neither in the plan nor deployed",
                op.id, need.name, need.op
            )));
        }
    }
    OpOrder::new(&ops.iter().collect::<Vec<_>>()).map_err(|cycles| {
        let path: Vec<_> = cycles[0].iter().chain(&cycles[0][..1]).map(|&op| ops[op].id.as_str()).collect();
        Error::refused(format!("a cycle: {}", path.join(" → ")))
    })
}

/// Runs each node the moment that its predecessors have succeeded. A node that never ran gives `None`.
pub(crate) async fn drive<T, F>(order: &Order, nodes: usize, run: impl Fn(usize) -> F) -> Vec<Option<Result<T>>>
where
    F: Future<Output = Result<T>>,
{
    let run = &run;
    // A future is made only when it is first polled, and on the heap: a wide plan has thousands waiting.
    let start = |node| async move { (node, Box::pin(run(node)).await) };
    let (mut walk, first) = order.walk();
    let mut running: FuturesUnordered<_> = first.into_iter().map(start).collect();
    let mut results: Vec<_> = (0..nodes).map(|_| None).collect();
    while let Some((node, result)) = running.next().await {
        if result.is_ok() {
            running.extend(walk.complete(node).into_iter().map(start));
        }
        results[node] = Some(result);
    }
    results
}
