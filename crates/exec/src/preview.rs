//! Asks each executor what its op would do.

use dashmap::{DashMap, DashSet};
use shipway_schema::{Action, Change, Detail, Disposal, Json, Op, OpId, OpOrder, Outputs, Removal, Resolved, Stage};
use shipway_state::{Phase, Presence, Record, Retention};

use crate::pass::{Pass, Published};
use crate::walk::drive;
use crate::{Error, Preview, Reason, Result, Run, Session, recording};

/// What a plan would change.
pub struct Previewed {
    /// One for each op, then one for each removal.
    pub changes: Vec<Change>,
    /// False if neither the target nor the state would be written to.
    pub writes: bool,
    /// The records to store before the run starts, for the ops that will change and hold no data.
    intents: Vec<Record>,
    published: DashMap<OpId, Published>,
}

impl Previewed {
    /// Frees the rest, which is large for a large plan.
    pub(crate) fn into_intents(self) -> Vec<Record> {
        self.intents
    }

    /// A value as far as this preview of `session` can tell it.
    pub fn evaluate(self, session: Session<'_>, value: &Json) -> Resolved {
        let mut pass = session.pass();
        pass.published = self.published;
        Resolved::new(value, &pass)
    }
}

/// What one op or removal would do.
struct Foreseen {
    change: Change,
    writes: bool,
    intent: Option<Record>,
}

/// Writes nothing. Gives every refusal at once.
pub async fn preview(session: Session<'_>) -> Result<Previewed, Vec<Error>> {
    let order = session.order().map_err(|error| vec![error])?;
    let previewer = Previewer { session, pass: session.pass(), order, changing: DashSet::new() };
    let results = drive(&previewer.order.0, session.plan.ops.len() * 2, async |node| match OpOrder::op(node) {
        // A refusal does not end the walk, since the op's dependants may have refusals of their own.
        (at, Stage::Applied) => Ok(Some(previewer.preview_at(at).await)),
        (_, Stage::Ready) => Ok(None),
    })
    .await;
    let of_ops = results.into_iter().filter_map(|result| result?.ok()?);
    let of_removals = session.plan.removals.iter().filter_map(|removal| preview_removal(session, removal).transpose());

    let published = previewer.pass.published;
    let mut previewed = Previewed { changes: Vec::new(), writes: false, intents: Vec::new(), published };
    let mut errors = Vec::new();
    for result in of_ops.chain(of_removals) {
        match result {
            Ok(foreseen) => {
                previewed.writes |= foreseen.writes;
                previewed.changes.push(foreseen.change);
                previewed.intents.extend(foreseen.intent);
            }
            Err(error) => errors.push(error.redacted(&session.settings.redactor)),
        }
    }
    if errors.is_empty() { Ok(previewed) } else { Err(errors) }
}

struct Previewer<'a> {
    session: Session<'a>,
    pass: Pass<'a>,
    order: OpOrder,
    /// The positions of the ops that would change what runs in the deployment.
    changing: DashSet<usize>,
}

impl Previewer<'_> {
    async fn preview_at(&self, at: usize) -> Result<Foreseen> {
        let op = &self.session.plan.ops[at];
        let foreseen = self.preview_op(at, op).await;
        if foreseen.is_err() {
            self.pass.publish(&op.id, Published { outputs: Outputs::new(), is_complete: false });
        }
        // A new image or config matters only through the service that gets it, whose own preview tells.
        let only_serves_another = op.is_image() || op.id.aspect().is_some();
        if !only_serves_another && foreseen.as_ref().ok().is_none_or(|foreseen| foreseen.change.alters()) {
            self.changing.insert(at);
        }
        foreseen
    }

    fn waits_for_changes(&self, at: usize) -> bool {
        let is_ancestor = self.order.with_ancestors([at]);
        self.changing.iter().any(|changing| is_ancestor[*changing])
    }

    async fn preview_op(&self, at: usize, op: &Op) -> Result<Foreseen> {
        let slot = self.pass.slot().await;
        let sites = self.session.sites;
        let executor = sites.executor(op)?;
        let waits_for_changes = || self.waits_for_changes(at);
        let run = Run::new(&self.pass, sites.inside(), op, Resolved::new(&op.spec, &self.pass));
        let run = run.in_slot(slot).in_a_plan(&waits_for_changes);

        let preview = match executor.preview(&run).await {
            Err(error) if error.reason == Reason::NotDeployedYet => return Ok(self.put_off(&run)),
            preview => permitted(preview?, &run)?,
        };
        let retention = executor.retention(&run)?;
        let executes = preview.action != Action::None;
        let writes = executes || run.record() != Some(&recording::ready(&run, retention, preview.outputs.clone()));
        let intent = (executes && retention == Retention::Nothing).then(|| recording::intended(&run, retention));
        let change = describe(&preview, retention, &run);
        let is_complete = !executes || preview.outputs_are_complete;
        self.pass.publish(&op.id, Published { outputs: preview.outputs, is_complete });
        Ok(Foreseen { change, writes, intent })
    }

    /// For an op that can be previewed only once its turn has come.
    fn put_off(&self, run: &Run<'_>) -> Foreseen {
        let is_deployed = run.was_deployed();
        let differences = run.differences();
        let action = match (is_deployed, differences.is_empty()) {
            (false, _) => Action::Create,
            (true, true) => Action::MayChange,
            (true, false) => Action::Update,
        };
        let retention = run.record().map_or(Retention::Nothing, |record| record.retention);
        let change = describe(&Preview::new(action).details(differences), retention, run);
        self.pass.publish(&run.op().id, Published { outputs: Outputs::new(), is_complete: false });
        Foreseen { change, writes: true, intent: None }
    }
}

/// Adds to an executor's preview what only the record tells.
fn describe(preview: &Preview, retention: Retention, run: &Run<'_>) -> Change {
    let op = run.op();
    let mut action = preview.action;
    let mut details = preview.details.clone();
    if preview.loss.is_some() {
        details.push(Detail::LosesData);
    }
    let has_data = || retention == Retention::Data || run.is_data_by_protection();
    let is_unexplained = details.is_empty() && matches!(action, Action::Update | Action::Run | Action::Replace);
    match run.record() {
        Some(record) if record.presence == Presence::Kept => {
            if action <= Action::Update && run.is_certain() {
                details.push(Detail::ReturnsWithData);
            } else if details.is_empty() {
                details.push(Detail::Returns);
            }
            action = Action::Create;
        }
        Some(record) if record.op.protect != op.protect && has_data() => {
            action = action.max(Action::Update);
            details.push(if op.protect { Detail::Protected } else { Detail::Unprotected });
        }
        Some(record) if action == Action::None && record.phase() == Phase::Applied => {
            action = Action::Update;
            details.push(Detail::NotReadyYet);
        }
        _ if is_unexplained && !run.is_certain() => action = Action::MayChange,
        _ => {}
    }
    Change {
        op: op.id.clone(),
        description: op.description.clone(),
        action,
        details: details.into_iter().map(|detail| redacted(detail, run)).collect(),
        impact: preview.impact,
        loses_data: preview.loss.is_some(),
        notes: preview.notes.iter().map(|note| run.redact(note)).collect(),
    }
}

fn redacted(detail: Detail, run: &Run<'_>) -> Detail {
    match detail {
        Detail::Text(text) => Detail::Text(run.redact(&text)),
        own => own,
    }
}

/// Refuses a preview that would lose data, unless the policy permits that.
pub(crate) fn permitted(preview: Preview, run: &Run<'_>) -> Result<Preview> {
    let Some(why) = &preview.loss else { return Ok(preview) };
    if let Err(denied) = run.permit() {
        let fate = if preview.action == Action::Replace { "have to be deleted and made again" } else { "change" };
        let message = format!("{} would {fate}: {}", run.op().description, Detail::join(&preview.details, ", "));
        let notes = vec![format!("That deletes its data: {why}.")];
        return Err(Error { message, notes, ..denied });
    }
    Ok(preview)
}

fn preview_removal(session: Session<'_>, removal: &Removal) -> Result<Option<Foreseen>> {
    let Some(record) = session.state.records.get(&removal.op) else { return Ok(None) };
    let op = &record.op;
    let is_left_in_place = removal.disposal == Disposal::Forget && op.identity.is_some();
    let action = match removal.disposal {
        _ if is_left_in_place => Action::None,
        Disposal::Keep => Action::Keep,
        Disposal::Delete | Disposal::Forget if session.settings.policy.has_data(record) => Action::Destroy,
        _ if record.presence == Presence::Dormant => Action::None,
        _ => Action::Remove,
    };
    if action != Action::Keep {
        session.sites.executor(op).map_err(|error| {
            let entry = op.id.entry();
            error.hint(format!("use a Shipway that has it; or `shipway forget {entry}`, which leaves what it made"))
        })?;
    }
    let mut notes = Vec::new();
    if op.never_pruned {
        notes.push("no longer managed, and left in place as its entry or its chart asks".to_owned());
    }
    let change = Change {
        op: op.id.clone(),
        description: op.description.clone(),
        action,
        details: removal.reason.iter().cloned().map(Detail::Text).collect(),
        impact: None,
        loses_data: false,
        notes,
    };
    Ok(Some(Foreseen { change, writes: action != Action::Keep || record.is_live(), intent: None }))
}
