//! A plan as people read it: one line for each entry, however many ops it has.

use std::collections::{BTreeMap, HashMap, HashSet};

use shipway_schema::{Action, Aspect, Change, Deployment, Detail, Goal, Kind, OpId, Plan, Section};
use shipway_state::{Format, Line, PlanJson, State};

use crate::Note;

#[derive(Debug, Clone)]
pub struct Summary {
    pub deployment: Deployment,
    /// Where the deployment is.
    pub site: String,
    /// The revision that is deployed now. 0 is none.
    pub revision: u64,
    /// The entries that change, and those whose data is kept.
    pub lines: Vec<Line>,
    /// How many declared entries stay as they are.
    pub unchanged: usize,
    /// Each note, and the entries that it is about.
    pub notes: BTreeMap<String, Vec<String>>,
    /// Whether anything changes.
    pub alters: bool,
    /// Whether more changes than that a job runs by its name.
    pub makes_revision: bool,
    /// The ops that have work to do.
    pub busy: Vec<OpId>,
}

impl Summary {
    pub(crate) fn new(
        state: &State,
        site: String,
        plan: &Plan,
        changes: &[Change],
        notes: Vec<Note>,
        goal: &Goal,
    ) -> Self {
        let mut lines = Vec::new();
        let mut unchanged = 0;
        let mut alters = false;
        for unit in units(changes) {
            let line = unit.line(goal);
            let is_declared = line.entry.kind().is_some();
            // That an image or the network goes is no news. That an output does is, unless everything goes.
            let removal_is_news = is_declared || line.entry.section() == Section::Outputs && !goal.down;
            match line.action {
                Action::None => unchanged += usize::from(is_declared),
                Action::Remove if !removal_is_news => {}
                _ => {
                    alters |= unit.all().any(Change::alters);
                    lines.push(line);
                }
            }
        }
        Self {
            deployment: state.deployment.clone(),
            site,
            revision: state.revision,
            lines,
            unchanged,
            notes: grouped_notes(changes, notes),
            alters,
            makes_revision: alters && !only_runs_jobs(plan, changes, goal),
            busy: changes.iter().filter(|change| change.alters()).map(|change| change.op.clone()).collect(),
        }
    }

    /// With the plan that it sums up, for scripts.
    pub fn as_json<'a>(&'a self, plan: &'a Plan) -> PlanJson<'a> {
        PlanJson {
            format: Format::PLAN_JSON.0,
            deployment: &self.deployment,
            site: &self.site,
            revision: self.revision,
            changes: &self.lines,
            unchanged: self.unchanged,
            notes: &self.notes,
            ops: &plan.ops,
            removals: &plan.removals,
        }
    }
}

fn grouped_notes(changes: &[Change], more: Vec<Note>) -> BTreeMap<String, Vec<String>> {
    let of_ops = changes.iter().flat_map(|change| change.notes.iter().map(|note| Note::new(&change.description, note)));
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for note in of_ops.chain(more) {
        grouped.entry(note.text).or_default().push(note.about);
    }
    grouped
}

/// Whether all that changes is of jobs that were named to run them, and the images that they need.
fn only_runs_jobs(plan: &Plan, changes: &[Change], goal: &Goal) -> bool {
    let named = plan.ops.iter().filter(|op| goal.names(&op.id) && op.runs_on_demand());
    let named: HashSet<_> = named.map(|op| op.id.entry()).collect();
    let is_theirs = |op: &OpId| named.contains(op.entry()) || op.kind().is_none();
    !named.is_empty() && changes.iter().all(|change| !change.alters() || is_theirs(&change.op))
}

/// The changes that are shown as one line.
struct Unit<'a> {
    id: OpId,
    /// A resource whose provider never ran has only the parts that it brought along.
    main: Option<&'a Change>,
    parts: Vec<&'a Change>,
    /// Where its main change stands in the plan.
    position: usize,
}

/// In the order in which the entries themselves start, which is after their parts.
fn units(changes: &[Change]) -> Vec<Unit<'_>> {
    let mut units = Vec::new();
    let mut places = HashMap::new();
    for (position, change) in changes.iter().enumerate() {
        let place = *places.entry(change.op.unit()).or_insert_with(|| {
            units.push(Unit { id: change.op.unit().into(), main: None, parts: Vec::new(), position: usize::MAX });
            units.len() - 1
        });
        let unit = &mut units[place];
        if change.op.is_unit() {
            unit.main = Some(change);
            unit.position = position;
        } else {
            unit.parts.push(change);
        }
    }
    units.sort_by_key(|unit| unit.position);
    units
}

impl Unit<'_> {
    fn all(&self) -> impl Iterator<Item = &Change> {
        self.main.into_iter().chain(self.parts.iter().copied())
    }

    fn line(&self, goal: &Goal) -> Line {
        let action = self.action();
        Line {
            entry: self.id.clone(),
            description: self.main.map_or_else(|| self.id.entry_title(), |main| main.description.clone()),
            action,
            details: with_fate(self.details(action), action, goal),
            impact: self.all().filter_map(|change| change.impact).max(),
        }
    }

    fn action(&self) -> Action {
        let of_parts = self.parts.iter().map(|part| part.action).max().unwrap_or(Action::None);
        let a_part_changes = self.parts.iter().any(|part| part.alters() && part.action != Action::MayChange);
        match self.main.map(|main| main.action) {
            None if self.parts.iter().any(|part| part.action == Action::Keep) => Action::Keep,
            Some(Action::None) if a_part_changes => Action::Update,
            None | Some(Action::None) => of_parts,
            Some(own) => own,
        }
    }

    fn details(&self, action: Action) -> Vec<Detail> {
        let mut details = self.main.map(|main| main.details.clone()).unwrap_or_default();
        if self.id.kind() == Some(Kind::Jobs) && self.main.is_some_and(|main| main.action == Action::None) {
            details.push(Detail::DoesNotRun);
        }
        match action {
            Action::Remove | Action::Destroy | Action::Keep => {}
            // That its parts are new goes without saying, but not that they have lost their data.
            Action::Create => {
                let emptied = self.parts.iter().filter(|part| part.details.contains(&Detail::DataWasLost));
                details.extend(emptied.map(|part| Detail::OfPart(part.description.clone(), vec![Detail::DataWasLost])));
            }
            _ => {
                for part in self.parts.iter().filter(|part| part.action != Action::None) {
                    add_part(&mut details, part);
                }
            }
        }
        details
    }
}

fn add_part(details: &mut Vec<Detail>, part: &Change) {
    if part.op.aspect() == Some(Aspect::Config) {
        // The config says which of its files changed, which is more than its workload knows.
        if !part.details.is_empty() {
            details.retain(|detail| *detail != Detail::ConfigChanged);
        }
        details.extend(part.details.clone());
        return;
    }
    let name = part.description.clone();
    details.extend(match part.action {
        _ if !part.details.is_empty() => Some(Detail::OfPart(name, part.details.clone())),
        Action::Create => Some(Detail::PartAdded(name)),
        Action::Remove => Some(Detail::PartRemoved(name)),
        Action::Destroy => Some(Detail::PartDestroyed(name)),
        Action::Keep => Some(Detail::PartKept(name)),
        _ => None,
    });
}

fn with_fate(mut details: Vec<Detail>, action: Action, goal: &Goal) -> Vec<Detail> {
    match action {
        Action::Keep if !goal.down => details.push(Detail::KeptUndeclared),
        Action::Keep if details.is_empty() => details.push(Detail::KeptWithData),
        Action::Keep => details.insert(0, Detail::Kept),
        Action::Destroy => details.push(Detail::DeletedWithData),
        Action::MayChange => details.push(Detail::MayChange),
        _ => {}
    }
    details
}
