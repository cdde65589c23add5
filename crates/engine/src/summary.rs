//! A plan as people read it: one line for each entry, however many ops it has.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use shipway_planner::Goal;
use shipway_schema::{Action, Change, Deployment, Impact, OpId, Plan, State};

/// Entries that users declare. The others, such as images, are shown only when there is work in them.
const DECLARED: [&str; 7] = ["ops.", "manifests.", "services.", "jobs.", "resources.", "volumes.", "secrets."];

#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub deployment: Deployment,
    /// Where the deployment is.
    pub site: String,
    /// The revision that is deployed now. 0 is none.
    pub revision: u64,
    /// The entries that change, and those whose data is kept.
    #[serde(rename = "changes")]
    pub lines: Vec<Line>,
    pub unchanged: usize,
    /// Each note, and the entries that it is about.
    pub notes: BTreeMap<String, Vec<String>>,
    /// Whether anything changes.
    #[serde(skip)]
    pub alters: bool,
    /// Whether more changes than that a job runs by its name.
    #[serde(skip)]
    pub makes_revision: bool,
    /// The ops that have work to do.
    #[serde(skip)]
    pub busy: Vec<OpId>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Line {
    /// Such as `services.api`.
    pub entry: String,
    /// Such as `service api`.
    pub description: String,
    pub action: Action,
    pub details: Vec<String>,
    pub impact: Option<Impact>,
}

impl Summary {
    pub(crate) fn new(
        state: &State,
        site: String,
        plan: &Plan,
        changes: &[Change],
        more_notes: Vec<(String, String)>,
        goal: &Goal,
    ) -> Self {
        let (mut groups, mut places) = (Vec::<Vec<&Change>>::new(), HashMap::new());
        for change in changes {
            let place = *places.entry(change.op.unit()).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(change);
        }
        let mut summary = Self {
            deployment: state.deployment.clone(),
            site,
            revision: state.revision,
            lines: Vec::new(),
            unchanged: 0,
            notes: BTreeMap::new(),
            alters: false,
            makes_revision: false,
            busy: changes.iter().filter(|change| change.alters()).map(|change| change.op.clone()).collect(),
        };
        // In the order in which the entries themselves start, which is after their parts.
        let position: HashMap<_, _> = changes.iter().enumerate().map(|(at, change)| (change.op.as_str(), at)).collect();
        groups.sort_by_key(|group| position.get(group[0].op.unit()).copied().unwrap_or(usize::MAX));
        for group in groups {
            let line = line(&group, goal);
            let is_declared = DECLARED.iter().any(|kind| line.entry.starts_with(kind));
            match line.action {
                Action::None => summary.unchanged += usize::from(is_declared),
                Action::Remove if !is_declared && (goal.down || !line.entry.starts_with("outputs.")) => {}
                _ => {
                    summary.alters |= group.iter().any(|change| change.alters());
                    summary.lines.push(line);
                }
            }
        }
        summary.makes_revision = summary.alters && !only_runs_jobs(plan, changes, goal);
        let notes = changes
            .iter()
            .flat_map(|change| change.notes.iter().map(|note| (change.description.clone(), note.clone())));
        notes.chain(more_notes).for_each(|(entry, note)| summary.notes.entry(note).or_default().push(entry));
        summary
    }
}

/// Whether all that changes is of jobs that were named to run them, and the images that they need.
fn only_runs_jobs(plan: &Plan, changes: &[Change], goal: &Goal) -> bool {
    let named = plan.ops.iter().filter(|op| goal.names(&op.id) && op.runs_on_demand());
    let named: HashSet<_> = named.map(|op| op.id.entry()).collect();
    let is_theirs =
        |op: &OpId| named.contains(op.entry()) || !DECLARED.iter().any(|kind| op.as_str().starts_with(kind));
    !named.is_empty() && changes.iter().all(|change| !change.alters() || is_theirs(&change.op))
}

fn line(group: &[&Change], goal: &Goal) -> Line {
    let entry = group[0].op.unit().to_owned();
    let main = group.iter().find(|change| change.op.is_unit());
    let parts = || group.iter().filter(|change| !change.op.is_unit());
    let (own, of_parts) = (main.map(|main| main.action), parts().map(|part| part.action).max().unwrap_or(Action::None));
    let action = match own {
        // A resource whose provider never ran has only the parts that it brought along.
        None if parts().any(|part| part.action == Action::Keep) => Action::Keep,
        None => of_parts,
        Some(Action::None | Action::MayChange)
            if parts().any(|part| part.alters() && part.action != Action::MayChange) =>
        {
            // A new commit changes a file beside a service, whatever else may.
            if own == Some(Action::MayChange) { Action::MayChange } else { Action::Update }
        }
        Some(Action::None) if of_parts == Action::Keep => Action::Keep,
        Some(Action::None) => of_parts,
        Some(own) => own,
    };

    let mut details = main.map(|main| main.details.clone()).unwrap_or_default();
    if entry.starts_with("jobs.") && own == Some(Action::None) {
        details.push("does not run now".into());
    }
    if !matches!(action, Action::Create | Action::Remove | Action::Destroy | Action::Keep) {
        for part in parts().filter(|part| part.action != Action::None) {
            let told = match part.action {
                _ if part.op.as_str().ends_with("/config") => {
                    details.retain(|detail| part.details.is_empty() || detail != "runtime config changed");
                    part.details.clone()
                }
                _ if !part.details.is_empty() => vec![format!("{}: {}", part.description, part.details.join(", "))],
                Action::Create => vec![format!("{} is added", part.description)],
                Action::Remove => vec![format!("{} is removed", part.description)],
                Action::Destroy => vec![format!("{} is deleted with its data", part.description)],
                Action::Keep => vec![format!("{} is kept", part.description)],
                _ => Vec::new(),
            };
            details.extend(told);
        }
    }
    if action == Action::Create {
        details.extend(parts().flat_map(|part| {
            part.details
                .iter()
                .filter(|detail| detail.contains("its data with it"))
                .map(|detail| format!("{}: {detail}", part.description))
        }));
    }
    match action {
        Action::Keep if goal.down && !details.is_empty() => details.insert(0, "kept".into()),
        Action::Keep if goal.down => details.push("kept, with its data".into()),
        Action::Keep => details.push("no longer declared; kept. Remove it with --delete-data".into()),
        Action::Destroy => details.push("deleted with its data".into()),
        Action::MayChange => details.push("may change, by a value that only the deploy will tell".into()),
        _ => {}
    }
    let description = main.map_or_else(|| entry.replacen("s.", " ", 1), |main| main.description.clone());
    Line { entry, description, action, details, impact: group.iter().filter_map(|change| change.impact).max() }
}
