//! A deployment in its target, and the runs that change it.

use std::collections::HashSet;
use std::sync::Arc;

use shipway_exec::{Backend, Error, Journal, Lock, Position, Previewed, Report, Session, Settings, Sites, read_state};
use shipway_ops::{lease, random_hex};
use shipway_planner::Goal;
use shipway_schema::{Change, Plan, Secret, State, Update};

use crate::{Failure, Place, Project, Summary, Targets};

const REPLACED_SECRETS: usize = 100;

pub struct Deployed {
    pub backend: Arc<dyn Backend>,
    /// Empty where nothing was ever deployed.
    pub state: State,
    position: Position,
    sites: Sites,
}

/// A plan, and what it would change.
pub struct Prepared {
    pub plan: Plan,
    pub summary: Summary,
    previewed: Previewed,
}

impl Prepared {
    /// One for each op and each removal.
    pub fn changes(&self) -> &[Change] {
        &self.previewed.changes
    }
}

impl Deployed {
    /// Reaches the deployment, and reads its state and what it has in the target. It writes nothing.
    pub async fn open(place: &Place, targets: &Targets) -> Result<Self, Failure> {
        let backend = targets.get(&place.target)?.connect(place.connection.clone()).await?;
        let state = State::new(place.connection.deployment.clone(), backend.identity(), random_hex(32)?.into());
        let mut deployed =
            Self { sites: Arc::clone(&backend).executors(), backend, state, position: Position::default() };
        deployed.observe().await?;
        Ok(deployed)
    }

    pub fn exists(&self) -> bool {
        self.position != Position::default()
    }

    async fn observe(&mut self) -> Result<(), Error> {
        let ((stored, position), ..) =
            tokio::try_join!(read_state(&*self.backend), self.backend.observe(), self.sites.observe())?;
        let State { deployment, key, .. } = &self.state;
        self.state = stored.unwrap_or_else(|| State::new(deployment.clone(), self.backend.identity(), key.clone()));
        self.position = position;
        Ok(())
    }

    /// Plans a run, and previews it. It takes no lock and writes nothing.
    pub async fn prepare(&self, project: &Project, goal: &Goal, settings: &Settings) -> Result<Prepared, Failure> {
        let orphans = self.backend.observed_data();
        if !self.exists() && !orphans.is_empty() {
            return Err(Error::refused(format!(
                "the deployment's state is missing, but its data is there: {}",
                orphans.join(", ")
            ))
            .note("A deploy would make new passwords, which that data does not know.")
            .hint("restore the state from a backup, or remove the data by hand to start afresh")
            .into());
        }
        settings.redactor.add_state(&self.state);
        project.secrets.values().flatten().for_each(|secret| settings.redactor.add(secret.expose()));

        let goal =
            Goal { protect: project.stack.as_ref().is_some_and(|stack| stack.environment.protect), ..goal.clone() };
        let plan = shipway_planner::plan(project.ops(&self.state.site), project.blobs.clone(), &self.state, &goal)?;
        let settings = &with_named(settings, &plan, &goal);
        let previewed = self.session(&plan, project, settings).preview().await.map_err(Failure::Before)?;
        let notes = if goal.down { Vec::new() } else { project.notes() };
        let summary = Summary::new(&self.state, self.backend.describe(), &previewed.changes, notes, &goal);
        Ok(Prepared { plan, summary, previewed })
    }

    fn session<'a>(&'a self, plan: &'a Plan, project: &'a Project, settings: &'a Settings) -> Session<'a> {
        Session { plan, state: &self.state, sites: &self.sites, secrets: &project.secrets, settings }
    }

    /// Brings the deployment to `goal`. `announce` is shown the plan that is carried out, just before it is.
    ///
    /// Where nothing changes, it takes no lock and writes nothing, and only makes sure that all is ready.
    pub async fn run(
        &mut self,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
        announce: impl FnOnce(&Summary),
    ) -> Result<(), Failure> {
        let mut prepared = self.prepare(project, goal, settings).await?;
        let has_leftovers = self.position.is_unfinished() || self.backend.has_leftovers(&self.state);
        if !prepared.previewed.writes && !has_leftovers {
            announce(&prepared.summary);
            let journal = Journal::new(&*self.backend, self.state.clone(), self.position);
            journal
                .close(Error::failed("the deployment changed while this run looked at it").hint("run it again"))
                .await;
            let settings = with_named(settings, &prepared.plan, goal);
            return outcome(
                self.session(&prepared.plan, project, &settings).execute(prepared.previewed, &journal).await,
            );
        }

        let lock = self.backend.lock(&lease::this_process()).await?;
        let locked = async {
            // What was seen before the lock holds, unless another run was at work then or since.
            if has_leftovers || read_state(&*self.backend).await?.1 != self.position {
                self.observe().await?;
                prepared = self.prepare(project, goal, settings).await?;
            }
            announce(&prepared.summary);
            let (report, state) = self.execute(prepared, project, goal, settings, &*lock).await;
            self.state = state;
            outcome(report)
        };
        let result = locked.await;
        let released = lock.release().await;
        result.and(released.map_err(|error| Failure::During(Report { errors: vec![error], ..Report::default() })))
    }

    async fn execute(
        &self,
        prepared: Prepared,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
        lock: &dyn Lock,
    ) -> (Report, State) {
        let Prepared { plan, previewed, summary } = prepared;
        let settings = Settings { cancel: settings.cancel.child_token(), ..with_named(settings, &plan, goal) };
        let journal = Journal::new(&*self.backend, self.state.clone(), self.position);

        let todays: Vec<Secret> = project.secrets.values().flatten().cloned().collect();
        // A log outlives the secret in it, so the last ones that were replaced are still masked.
        let known: HashSet<_> = todays.iter().map(Secret::expose).collect();
        let replaced = self.state.secrets.iter().filter(|secret| !known.contains(secret.expose())).take(if goal.down {
            usize::MAX
        } else {
            REPLACED_SECRETS
        });
        let secrets: Vec<_> = todays.iter().chain(replaced).cloned().collect();
        if secrets != self.state.secrets {
            journal.record(Update::Secrets(secrets));
        }

        let mut executing = std::pin::pin!(self.session(&plan, project, &settings).execute(previewed, &journal));
        let mut report = tokio::select! {
            report = &mut executing => report,
            () = lock.lost() => {
                settings.cancel.cancel();
                let (mut report, ()) = tokio::join!(executing, journal.close(lease::lost()));
                report.errors = vec![lease::lost()];
                report
            }
        };
        if report.succeeded() && summary.alters {
            journal.record(Update::Revision(self.state.revision + 1));
        }

        let state = journal.with_state(State::clone);
        let finished = async {
            // Also before erasing: a run that is cut off there must find that the data's records are gone.
            if self.exists() || !state.records.is_empty() {
                journal.compact().await?;
            }
            match (state.records.is_empty(), report.succeeded()) {
                (true, _) if !report.errors.contains(&lease::lost()) => self.backend.erase().await,
                (_, true) => self.backend.sweep(&state).await,
                _ => Ok(()),
            }
        };
        if let Err(error) = finished.await
            && !report.errors.contains(&error)
        {
            report.errors.push(error.redacted(&settings.redactor));
        }
        (report, state)
    }
}

fn with_named(settings: &Settings, plan: &Plan, goal: &Goal) -> Settings {
    Settings {
        delete_data: goal.delete_data.clone(),
        named: plan.ops.iter().map(|op| &op.id).filter(|op| goal.names(op)).cloned().collect(),
        ..settings.clone()
    }
}

fn outcome(report: Report) -> Result<(), Failure> {
    if report.succeeded() { Ok(()) } else { Err(Failure::During(report)) }
}
