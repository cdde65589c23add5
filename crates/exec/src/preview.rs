//! Asks each executor what its op would do.

use dashmap::DashMap;
use shipway_schema::{
    Action, Applied, Change, Disposal, Json, Op, OpId, OpOrder, Outputs, Phase, Presence, Record, Removal, Resolved,
    Retention, Stage,
};

use crate::session::{Pass, drive, order_of};
use crate::{Error, Preview, Result, Run, Session};

/// What a plan would change.
pub struct Previewed {
    /// One for each op, then one for each removal.
    pub changes: Vec<Change>,
    /// False if neither the target nor the state would be written to.
    pub writes: bool,
    /// The records to store before the run starts, for the ops that will change and hold no data.
    intents: Vec<Record>,
    /// Each op's outputs as far as they are known, and whether those are all.
    outputs: DashMap<OpId, (Outputs, bool)>,
}

impl Previewed {
    /// Frees the rest, which is large for a large plan.
    pub(crate) fn into_intents(self) -> Vec<Record> {
        self.intents
    }
}

struct Seen {
    change: Change,
    writes: bool,
    intent: Option<Record>,
}

impl Session<'_> {
    /// A value as far as `previewed` can tell it.
    pub fn evaluate(self, previewed: Previewed, value: &Json) -> Resolved {
        let mut pass = Pass::new(self);
        pass.outputs = previewed.outputs;
        Resolved::new(value, &pass)
    }

    /// Writes nothing. Gives every refusal at once.
    pub async fn preview(self) -> Result<Previewed, Vec<Error>> {
        let (pass, ops) = (Pass::new(self), &self.plan.ops);
        let order = order_of(ops, self.sites, self.state).map_err(|error| vec![error])?;
        let results = drive(&order.0, ops.len() * 2, async |node| match OpOrder::op(node) {
            (op, Stage::Applied) => {
                let seen = preview_op(&pass, &ops[op]).await;
                // Its dependants go on with unknown values, since they may have refusals of their own.
                if seen.is_err() {
                    pass.publish(&ops[op].id, Default::default(), false);
                }
                Ok(Some(seen))
            }
            (_, Stage::Ready) => Ok(None),
        })
        .await;

        let removals = self.plan.removals.iter().filter_map(|removal| self.preview_removal(removal));
        let (mut previewed, mut errors) =
            (Previewed { changes: Vec::new(), writes: false, intents: Vec::new(), outputs: pass.outputs }, Vec::new());
        for seen in results.into_iter().flatten().flatten().flatten().chain(removals) {
            match seen {
                Ok(seen) => {
                    previewed.writes |= seen.writes;
                    previewed.changes.push(seen.change);
                    previewed.intents.extend(seen.intent);
                }
                Err(error) => errors.push(error.redacted(&self.settings.redactor)),
            }
        }
        if errors.is_empty() { Ok(previewed) } else { Err(errors) }
    }

    fn preview_removal(&self, removal: &Removal) -> Option<Result<Seen>> {
        let record = self.state.records.get(&removal.op)?;
        let is_let_go = removal.disposal == Disposal::Forget && record.op.identity.is_some();
        let has_data = self.settings.policy.has_data(record);
        let action = match removal.disposal {
            _ if is_let_go => Action::None,
            Disposal::Keep => Action::Keep,
            Disposal::Delete | Disposal::Forget if has_data => Action::Destroy,
            _ if record.presence == Presence::Dormant => Action::None,
            _ => Action::Remove,
        };
        let (op, description) = (record.op.id.clone(), record.op.description.clone());
        let notes = Vec::from_iter(
            record
                .op
                .never_pruned
                .then(|| "no longer managed, and left in place as its entry or its chart asks".to_owned()),
        );
        let details = Vec::from_iter(removal.reason.clone());
        let change = Change { op, description, action, details, impact: None, loses_data: false, notes };
        let seen = Seen { change, writes: action != Action::Keep || record.presence == Presence::Live, intent: None };
        Some(if action == Action::Keep { Ok(seen) } else { self.sites.executor(&record.op).map(|_| seen) })
    }
}

async fn preview_op(pass: &Pass<'_>, op: &Op) -> Result<Seen> {
    let slot = pass.slot().await;
    let executor = pass.session.sites.executor(op)?;
    let run = Run::new(pass, op, Resolved::new(&op.spec, pass), slot);
    let Preview { mut action, mut details, impact, loss, notes, outputs, outputs_are_complete } =
        permitted(executor.preview(&run).await?, &run)?;
    details.extend(loss.as_ref().map(|_| "its data is deleted".to_owned()));
    let retention = executor.retention(&run)?;
    let executes = action != Action::None;
    let writes = executes || run.record() != Some(&settled(&run, retention, outputs.clone()));
    let intent = (executes && retention == Retention::Nothing).then(|| intended(&run, retention));
    pass.publish(&op.id, outputs, !executes || outputs_are_complete);

    match run.record() {
        Some(record) if record.presence == Presence::Kept => {
            let is_whole = action <= Action::Update && run.is_certain();
            details.extend(
                (is_whole || details.is_empty())
                    .then(|| if is_whole { "returns with its kept data" } else { "returns" }.into()),
            );
            action = Action::Create;
        }
        Some(record)
            if record.op.protect != op.protect && (retention == Retention::Data || run.is_data_by_protection()) =>
        {
            action = action.max(Action::Update);
            details.push(if op.protect { "protected" } else { "no longer protected" }.into());
        }
        Some(record) if !executes && record.phase() == Phase::Applied => {
            action = Action::Update;
            details.push("it has not been ready yet".into());
        }
        _ if !run.is_certain()
            && details.is_empty()
            && matches!(action, Action::Update | Action::Run | Action::Replace) =>
        {
            action = Action::MayChange;
        }
        _ => {}
    }
    let details = details.iter().map(|detail| run.redact(detail)).collect();
    Ok(Seen {
        change: Change {
            op: op.id.clone(),
            description: op.description.clone(),
            action,
            details,
            impact,
            loses_data: loss.is_some(),
            notes,
        },
        writes,
        intent,
    })
}

/// Refuses a preview that would lose data, unless the policy permits that.
pub(crate) fn permitted(preview: Preview, run: &Run<'_>) -> Result<Preview> {
    let Some(why) = &preview.loss else { return Ok(preview) };
    if let Err(denied) = run.permit() {
        let fate = if preview.action == Action::Replace { "have to be deleted and made again" } else { "change" };
        let message = format!("{} would {fate}: {}", run.op().description, preview.details.join(", "));
        let notes = vec![format!("That deletes its data: {why}.")];
        return Err(Error { message, notes, ..denied });
    }
    Ok(preview)
}

/// The record of an op that is about to be executed.
pub(crate) fn intended(run: &Run<'_>, retention: Retention) -> Record {
    let mut record = settled(run, retention, Default::default());
    record.attempt = std::mem::replace(&mut record.applied, run.record().and_then(|record| record.applied.clone()));
    record
}

/// The record of an op that is ready.
pub(crate) fn settled(run: &Run<'_>, retention: Retention, outputs: shipway_schema::Outputs) -> Record {
    let held_data = run.record().is_some_and(|record| record.retention == Retention::Data);
    Record {
        op: run.op().clone(),
        retention: if held_data { Retention::Data } else { retention },
        presence: Presence::Live,
        applied: Some(Applied { spec: run.spec().clone(), outputs }),
        attempt: None,
        unready: false,
    }
}
