//! Runs a stack's program. Each `await` is a round: what that value needs is planned, and in a deploy carried out, with
//! nothing pruned. All rounds and the run after them share one lock and one revision.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use shipway_engine::{Deployed, Desired, Failure, Strictness, Summary, Targets, declare, evaluate, run_round};
use shipway_exec::{Error, Event, Settings};
use shipway_policy::Policy;
use shipway_program::{Monitor, Registered, Start};
use shipway_schema::{
    Blobs, Goal, Json, Lookup, Mistake, Need, Op, OpId, Output, Problem, Resolved, Scope, UNKNOWN, reveal,
};
use shipway_state::State;

use crate::prepare::Results;
use crate::{Draft, Project, Reading, Request, draft, load};

const SOURCE: &str = "what the program registered";

/// What an `await` may do to learn its value.
pub enum Rounds<'a> {
    /// Nothing: there is no deployment to look at.
    Offline,
    Preview(&'a Deployed, &'a Goal),
    /// Deploy, and show each round's plan to the function.
    Deploy(&'a mut Deployed, &'a Goal, &'a dyn Fn(&Summary)),
}

impl Rounds<'_> {
    fn against(&self) -> Option<(&Deployed, &Goal)> {
        match self {
            Self::Offline => None,
            Self::Preview(deployed, goal) => Some((deployed, goal)),
            Self::Deploy(deployed, goal, _) => Some((deployed, goal)),
        }
    }
}

/// Runs the project's program, if it has one, and gives the project with what that registered.
pub async fn complete(
    project: Project,
    request: &Request,
    reading: Reading,
    settings: &Settings,
    mut rounds: Rounds<'_>,
) -> Result<Project, Failure> {
    let stack = project.stack();
    let Some(program) = &stack.program else { return Ok(project) };
    settings.redactor.add_values(&project.secrets);
    let hello = json!({
        "stack": stack.name,
        "environment": stack.environment.name,
        "parameters": stack.parameters,
        "preview": !matches!(rounds, Rounds::Deploy(..)),
    });
    let shown = settings.clone();
    let show = move |line: &str| shown.emit(Event::Printed { op: "program".into(), line: shown.redactor.redact(line) });
    let mut monitor = Monitor::start(Start {
        command: &program.command,
        folder: &project.location.connection.folder,
        hello,
        file: &json!(stack),
        show: Box::new(show),
    })?;
    let mut driver = Driver {
        request: Request { known_secrets: project.secrets.clone(), ..request.clone() },
        targets: &project.blueprint.targets,
        reading,
        settings,
        prepared: project.prepared.clone(),
        is_incomplete: false,
    };
    let completed = driver.drive(&mut monitor, &mut rounds).await;
    drop(monitor);
    match (completed, rounds) {
        (Err(failure), Rounds::Deploy(deployed, ..)) if deployed.holds_lock() => {
            deployed.unlock(Err(failure.after_changes())).await
        }
        (completed, _) => completed,
    }
}

/// The name of the output that stands for one of a round's awaited values.
fn awaited_name(at: usize) -> String {
    format!("awaited-by-the-program-{at}")
}

/// A value, `None` if only a deploy will tell it, or why there is none.
type Answer = Result<Option<Output>, String>;

/// The stack without the entries that are wrong so far, since they may name what is not registered yet.
struct SoundPart {
    project: Project,
    /// Why each entry was left out.
    left_out: BTreeMap<OpId, String>,
    /// A mistake that is the stack file's own.
    in_the_file: Option<String>,
}

struct Driver<'a> {
    request: Request,
    targets: &'a Targets,
    reading: Reading,
    settings: &'a Settings,
    prepared: Results,
    is_incomplete: bool,
}

impl Driver<'_> {
    async fn drive(&mut self, monitor: &mut Monitor, rounds: &mut Rounds<'_>) -> Result<Project, Failure> {
        loop {
            let next = self.settings.cancel.run_until_cancelled(monitor.next()).await;
            let next = next.unwrap_or_else(|| Err(Error::interrupted().note("Nothing was pruned.")));
            let awaited = next.map_err(|error| error.redacted(&self.settings.redactor))?;
            if awaited.is_empty() {
                break;
            }
            let mut registered = monitor.registered();
            for (at, one) in awaited.iter().enumerate() {
                drop(registered.add("outputs", &awaited_name(at), &one.value.as_str().into()));
            }
            let answers = self.round(registered, awaited.len(), rounds).await?;
            for (one, answer) in awaited.into_iter().zip(answers) {
                monitor.answer(one, answer);
            }
        }
        self.request.selection.additions = Some((SOURCE.into(), monitor.registered().document().0));
        let project = load(&self.request, self.targets, self.reading).await?;
        Ok(Project { is_incomplete: self.is_incomplete, prepared: self.prepared.clone(), ..project })
    }

    async fn sound_part(&mut self, mut registered: Registered) -> Result<SoundPart, Failure> {
        let mut left_out = BTreeMap::<OpId, String>::new();
        loop {
            let (text, entry_by_line) = registered.document();
            self.request.selection.additions = Some((SOURCE.into(), text));
            let Draft { project, problems } = draft(&self.request, self.targets, self.reading).await?;
            self.request.known_secrets.extend(project.secrets.clone());

            let entry_of = |problem: &Problem| {
                let source = project.sources.get(problem.span.source).filter(|source| source.name == SOURCE)?;
                let line = source.text.get(..problem.span.bytes().start)?.matches('\n').count();
                entry_by_line.get(line)?.clone()
            };
            let wrong: Vec<_> = problems.iter().filter_map(|problem| Some((entry_of(problem)?, problem))).collect();
            if wrong.is_empty() {
                let project = Project { prepared: self.prepared.clone(), ..project };
                let in_the_file = problems.first().map(|problem| problem.message.clone());
                return Ok(SoundPart { project, left_out, in_the_file });
            }
            for ((kind, name), problem) in wrong {
                let why = root_cause(problem, &left_out);
                left_out.entry(format!("{kind}.{name}").as_str().into()).or_insert(why);
                registered.remove(&(kind, name));
            }
        }
    }

    async fn round(
        &mut self,
        registered: Registered,
        count: usize,
        rounds: &mut Rounds<'_>,
    ) -> Result<Vec<Answer>, Failure> {
        let SoundPart { project, left_out, in_the_file } = self.sound_part(registered.clone()).await?;
        let (mut ops, replace) = self.ops_so_far(&project, rounds).await?;
        let wanted: Vec<_> = (0..count).map(|at| OpId::of_output(&awaited_name(at))).collect();
        let awaited: BTreeMap<_, _> =
            ops.extract_if(.., |op| wanted.contains(&op.id)).map(|op| (op.id.clone(), op)).collect();
        let value_of = |id| awaited.get(id).and_then(Op::output).map(|output| output.value().clone());
        let values: Json = wanted.iter().map(|id| value_of(id).unwrap_or_default()).collect();

        let needed: BTreeSet<_> = awaited.values().flat_map(|op| &op.needs).map(|need| need.op.entry()).collect();
        let desired = if needed.is_empty() {
            project.desired(&Goal { keeps_all: true, ..Goal::default() }).with_ops(Vec::new())
        } else {
            let names = needed.into_iter().map(str::to_owned).collect();
            let goal = Goal { names, replace, keeps_all: true, ..Goal::default() };
            let empty = State::offline(project.location.connection.deployment.clone());
            let plan = shipway_planner::plan(ops.clone(), Blobs::new(), &empty, &goal, &Policy::default())?;
            if let Some(why) = in_the_file
                && plan.ops.iter().any(|op| registered.is_in_the_file(op.id.entry()))
            {
                let refusal = format!("it needs the stack file's entries, and those are not whole yet: {why}");
                return Ok(vec![Err(refusal); count]);
            }
            project.desired(&goal).with_ops(ops)
        };

        let resolved = self.learn(&desired, &values, rounds).await?;
        let answer = |(at, id)| match (left_out.get(id), &resolved.spec[at]) {
            (Some(why), _) => Err(why.clone()),
            (None, value) => Ok((value != UNKNOWN).then(|| reveal(value))),
        };
        let answers: Vec<Answer> = wanted.iter().enumerate().map(answer).collect();
        self.is_incomplete |= answers.iter().any(|answer| matches!(answer, Ok(None)));
        Ok(answers)
    }

    /// Also gives those of the entries that `--replace` names which are registered by now.
    async fn ops_so_far(&self, project: &Project, rounds: &Rounds<'_>) -> Result<(Vec<Op>, Vec<String>), Failure> {
        let offline = project.blueprint.ops();
        let Some((deployed, goal)) = rounds.against() else { return Ok((offline, Vec::new())) };
        let mut replace = goal.replace.clone();
        replace.retain(|entry| offline.iter().any(|op| op.id.entry() == entry));
        let desired = project.desired(&Goal { replace: replace.clone(), ..Goal::default() });
        Ok((declare(deployed, &desired, self.settings, Strictness::Draft).await?.ops, replace))
    }

    async fn learn(&self, desired: &Desired, values: &Json, rounds: &mut Rounds<'_>) -> Result<Resolved, Failure> {
        if let Rounds::Deploy(deployed, _, announce) = rounds
            && !desired.goal.names.is_empty()
        {
            let announce_changes = |summary: &Summary| {
                if summary.alters {
                    announce(summary);
                }
            };
            run_round(deployed, desired, self.settings, announce_changes).await?;
        }
        match rounds.against() {
            Some((deployed, _)) => evaluate(deployed, desired, self.settings, values).await,
            None => Ok(Resolved::new(values, &NothingKnown)),
        }
    }
}

/// An entry that only stands on a wrong one is told that one's mistake.
fn root_cause(problem: &Problem, left_out: &BTreeMap<OpId, String>) -> String {
    if let Mistake::Undeclared(name) = &problem.mistake
        && let Some((id, cause)) = left_out.iter().find(|(id, _)| id.entry_name() == &**name)
    {
        return format!("{id}: {cause}");
    }
    problem.message.clone()
}

struct NothingKnown;

impl Scope for NothingKnown {
    fn output(&self, _: &Need) -> Lookup {
        Lookup::Unknown
    }

    fn secret(&self, _: &str) -> Lookup {
        Lookup::Unknown
    }
}
