//! Runs a stack's program. Each `await` is a round: what that value needs is planned, and in a deploy carried out, with
//! nothing pruned. All rounds and the run after them share one lock and one revision.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use shipway_exec::{Error, Event, Settings};
use shipway_planner::Goal;
use shipway_program::{Monitor, Registered, Start};
use shipway_schema::{Blobs, Lookup, Need, OpId, Output, Problem, Resolved, State, UNKNOWN, reveal};

use crate::{Deployed, Failure, Project, Reading, Request, Summary, Targets};

const SOURCE: &str = "what the program registered";
/// The output that stands for an awaited value.
const AWAITED: &str = "awaited-by-the-program";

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

/// Why each entry is wrong, by its ID.
type LeftOut = BTreeMap<String, String>;

struct Driver<'a> {
    request: Request,
    targets: &'a Targets,
    reading: Reading,
    settings: &'a Settings,
    is_incomplete: bool,
}

impl Project {
    /// Runs the stack's program, if it has one, and gives the stack with what that registered.
    pub async fn complete(
        self,
        request: &Request,
        targets: &Targets,
        reading: Reading,
        settings: &Settings,
        mut rounds: Rounds<'_>,
    ) -> Result<Self, Failure> {
        let Some((stack, program)) = self.stack.as_ref().and_then(|stack| Some((stack, stack.program.as_ref()?)))
        else {
            return Ok(self);
        };
        self.secrets.values().flatten().for_each(|secret| settings.redactor.add(secret.expose()));
        let (op, shown) = (OpId::from("program"), settings.clone());
        let hello = json!({ "stack": stack.name, "environment": stack.environment.name, "parameters": stack.parameters, "preview": !matches!(rounds, Rounds::Deploy(..)) });
        let show = Box::new(move |line: &str| {
            shown.events.iter().for_each(|events| {
                drop(events.send(Event::Printed { op: op.clone(), line: shown.redactor.redact(line) }))
            })
        });
        let mut monitor = Monitor::start(Start {
            command: &program.command,
            folder: &self.place.connection.folder,
            hello,
            file: &json!(stack),
            show,
        })?;
        let mut driver = Driver {
            request: Request { known_secrets: self.secrets.clone(), ..request.clone() },
            targets,
            reading,
            settings,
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
}

impl Driver<'_> {
    async fn drive(&mut self, monitor: &mut Monitor, rounds: &mut Rounds<'_>) -> Result<Project, Failure> {
        loop {
            let next = self
                .settings
                .cancel
                .run_until_cancelled(monitor.next())
                .await
                .unwrap_or_else(|| Err(Error::interrupted().note("Nothing was pruned.")));
            let awaited = next.map_err(|error| error.redacted(&self.settings.redactor))?;
            if awaited.is_empty() {
                break;
            }
            let mut registered = monitor.registered();
            for (at, one) in awaited.iter().enumerate() {
                drop(registered.add("outputs", &format!("{AWAITED}-{at}"), &one.value.as_str().into()));
            }
            let values = self.round(registered, awaited.len(), rounds).await?;
            awaited.into_iter().zip(values).for_each(|(one, value)| monitor.answer(one, value));
        }
        self.request.selection.additions = Some((SOURCE.into(), monitor.registered().document().0));
        let mut project = Project::load(&self.request, self.targets, self.reading)?;
        project.is_incomplete = self.is_incomplete;
        Ok(project)
    }

    /// The stack without the entries that are wrong so far, since they may name what is not registered yet. Gives why
    /// each was left out, and the stack file's own mistakes.
    fn sound_part(&mut self, mut registered: Registered) -> Result<(Project, LeftOut, Option<String>), Failure> {
        let mut left_out = BTreeMap::new();
        loop {
            let (text, lines) = registered.document();
            self.request.selection.additions = Some((SOURCE.into(), text));
            let (project, problems, sources) = Project::read(&self.request, self.targets, self.reading)?;
            self.request.known_secrets.extend(project.secrets.clone());
            let entry_of = |problem: &Problem| {
                let source = sources.get(problem.span.source).filter(|source| source.name == SOURCE)?;
                lines.get(source.text.get(..problem.span.bytes().start)?.matches('\n').count())?.clone()
            };
            let wrong: Vec<_> =
                problems.iter().filter_map(|problem| Some((entry_of(problem)?, &problem.message))).collect();
            if wrong.is_empty() {
                return Ok((project, left_out, problems.first().map(|problem| problem.message.clone())));
            }
            for ((kind, name), why) in wrong {
                // An entry that only stands on a wrong one is told that one's mistake.
                let cause = left_out.iter().find(|(id, _): &(&String, &String)| {
                    id.split_once('.')
                        .is_some_and(|(_, name)| why.starts_with("there is no ") && why.contains(&format!("{name:?}")))
                });
                let why = cause.map_or_else(|| why.clone(), |(id, cause)| format!("{id}: {cause}"));
                left_out.entry(format!("{kind}.{name}")).or_insert(why);
                registered.remove(&(kind, name));
            }
        }
    }

    async fn round(
        &mut self,
        registered: Registered,
        count: usize,
        rounds: &mut Rounds<'_>,
    ) -> Result<Vec<Result<Option<Output>, String>>, Failure> {
        let (mut project, left_out, in_the_file) = self.sound_part(registered.clone())?;
        let mut ops = project.ops();
        let mut replace = Vec::new();
        if let Some((deployed, goal)) = rounds.against() {
            replace.extend(goal.replace.iter().filter(|entry| ops.iter().any(|op| op.id.entry() == *entry)).cloned());
            ops = deployed.lowered(&project, &replace, self.settings).await?;
        }
        let awaited: BTreeMap<_, _> =
            ops.extract_if(.., |op| op.id.as_str().contains(AWAITED)).map(|op| (op.id.to_string(), op)).collect();
        let names: BTreeSet<_> =
            awaited.values().flat_map(|op| &op.needs).map(|need| need.op.entry().to_owned()).collect();
        let goal = Goal { names: names.into_iter().collect(), keeps_all: true, ..Goal::default() };
        let plan = shipway_planner::plan(
            ops.clone(),
            Blobs::new(),
            &State::new(project.place.connection.deployment.clone(), String::new(), "".into()),
            &goal,
            &shipway_policy::Policy::default(),
        )?;

        if let Some(why) = in_the_file
            .filter(|_| !goal.names.is_empty() && plan.ops.iter().any(|op| registered.is_in_the_file(op.id.entry())))
        {
            return Ok(vec![
                Err(format!("it needs the stack file's entries, and those are not whole yet: {why}"));
                count
            ]);
        }
        let wanted: Vec<_> = (0..count).map(|at| format!("outputs.{AWAITED}-{at}")).collect();
        let values =
            wanted.iter().map(|id| awaited.get(id).map(|op| op.spec["value"].clone()).unwrap_or_default()).collect();
        let goal = if goal.names.is_empty() { goal } else { Goal { replace, ..goal } };
        project.given = Some(if goal.names.is_empty() { Vec::new() } else { ops });
        let resolved = match rounds {
            Rounds::Offline => Resolved::new(&values, &NothingKnown),
            Rounds::Preview(deployed, _) => deployed.evaluate(&project, &goal, self.settings, &values).await?,
            Rounds::Deploy(deployed, _, announce) => {
                if !goal.names.is_empty() {
                    deployed
                        .run_round(&project, &goal, self.settings, |summary| {
                            if summary.alters {
                                announce(summary)
                            }
                        })
                        .await?;
                }
                deployed.evaluate(&project, &goal, self.settings, &values).await?
            }
        };
        let answers = wanted.iter().enumerate().map(|(at, id)| match (left_out.get(id), &resolved.spec[at]) {
            (Some(why), _) => Err(why.clone()),
            (None, value) if value == UNKNOWN => {
                self.is_incomplete = true;
                Ok(None)
            }
            (None, value) => Ok(Some(reveal(value))),
        });
        Ok(answers.collect())
    }
}

struct NothingKnown;

impl shipway_schema::Scope for NothingKnown {
    fn output(&self, _: &Need) -> Lookup {
        Lookup::Unknown
    }

    fn secret(&self, _: &str) -> Lookup {
        Lookup::Unknown
    }
}
