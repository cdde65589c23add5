//! A deployment in its target, and the runs that change it.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::future::OptionFuture;
use shipway_exec::{Backend, Error, Journal, Lock, Position, Previewed, Report, Session, Settings, Sites, read_state};
use shipway_ops::{lease, random_hex};
use shipway_planner::Goal;
use shipway_policy::{Policy, Protection};
use shipway_schema::{Action, Change, Digest, Json, Op, Plan, Resolved, Revision, Site, State, Update};

use crate::{Failure, Place, Project, Summary, Targets, guards};

pub struct Deployed {
    pub backend: Arc<dyn Backend>,
    /// Empty where nothing was ever deployed.
    pub state: State,
    pub(crate) position: Position,
    pub(crate) sites: Sites,
    pub(crate) targets: Targets,
    lock: Option<Box<dyn Lock>>,
    /// The results of the `prepare` steps that this process has run.
    pub(crate) fresh: Mutex<BTreeMap<Digest, String>>,
}

/// A plan, and what it would change.
pub struct Prepared {
    pub plan: Plan,
    pub summary: Summary,
    previewed: Previewed,
    /// The one that the plan was made with.
    policy: Arc<Policy>,
    /// The state that the plan is for, if entries were renamed or replaced.
    pub(crate) moved: Option<State>,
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
        let mut sites = Arc::clone(&backend).executors();
        sites.at(Site::Main).extend(&targets.1);
        let mut deployed = Self {
            sites,
            backend,
            state,
            position: Position::default(),
            targets: targets.clone(),
            fresh: Mutex::default(),
            lock: None,
        };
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
        if let Some(other) = stored.as_ref().map(|stored| &stored.deployment).filter(|other| *other != deployment) {
            let message =
                format!("the state under this deployment's name is that of {} → {}", other.stack, other.environment);
            return Err(Error::refused(message)
                .note("It was left as it is.")
                .hint("restore each state under the name that it had"));
        }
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
            .hint("restore the state from a backup. To start afresh beside that data, use another name or environment")
            .into());
        }
        settings.redactor.add_state(&self.state);
        project.secrets.values().flatten().for_each(|secret| settings.redactor.add(secret.expose()));

        let goal = Goal {
            keeps_all: goal.keeps_all || project.is_incomplete,
            protect: goal.protect || project.stack.as_ref().is_some_and(|stack| stack.environment.protect),
            ..goal.clone()
        };
        let moved = if goal.down { None } else { self.moves(project, &goal.replace, settings).await? };
        let (moved, told) = moved.map(|moved| (Some(moved.state), moved.told)).unwrap_or_default();
        let state = moved.as_ref().unwrap_or(&self.state);
        let declared = if goal.down {
            guards::with_earlier_ids(project.ops(), &project.renames)
        } else {
            self.declared(project, state, false, settings).await?
        };
        if !goal.down && project.given.is_none() {
            guards::check_packages(project, &declared, state, &goal)?;
        }
        let policy = Arc::new(self.policy(project, &declared, state, &goal).await?);
        let plan = shipway_planner::plan(declared, project.blobs.clone(), state, &goal, &policy)?;
        let settings = for_plan(settings, &plan, &policy, &goal, project);
        let mut previewed = self.session(&plan, state, project, &settings).preview().await.map_err(Failure::Before)?;
        for (change, told) in
            previewed.changes.iter_mut().filter_map(|change| told.get(change.op.as_str()).map(|told| (change, told)))
        {
            change.action = change.action.max(Action::Update);
            change.details.insert(0, told.clone());
        }
        previewed.writes |= moved.is_some();
        let mut notes = if goal.down {
            Vec::new()
        } else {
            [project.notes(), guards::check_renames(project, state, &previewed.changes)?].concat()
        };
        let selected: HashSet<_> = plan.ops.iter().flat_map(|op| &op.provides).collect();
        let unselected = project.packages.all.iter().map(|package| &package.resolution).filter(|package| {
            !goal.layers.is_empty()
                && package.skipped.is_none()
                && !selected.contains(&format!("packages.{}", package.name))
        });
        notes.extend(unselected.map(|package| {
            (format!("package {}", package.name), "skipped, since it has none of these layers".to_owned())
        }));
        let summary = Summary::new(state, self.backend.describe(), &plan, &previewed.changes, notes, &goal);
        Ok(Prepared { plan, summary, previewed, policy, moved })
    }

    /// What may be lost, by the stack, the state, the flags and what the target shows of the ops that leave.
    async fn policy(&self, project: &Project, declared: &[Op], state: &State, goal: &Goal) -> Result<Policy, Error> {
        let manifests = project.stack.iter().flat_map(|stack| &stack.entries.manifests);
        let protected = manifests.filter(|(_, entry)| entry.protect).map(|(name, _)| format!("manifests.{name}"));
        let protection = Protection { environment: goal.protect, manifests: protected.collect() };
        let staying: HashSet<_> = declared.iter().filter(|_| !goal.down).map(|op| &op.id).collect();
        let leaving = state.records.values().filter(|record| !staying.contains(&record.op.id));
        let holdings = self.backend.holdings(&leaving.map(AsRef::as_ref).collect::<Vec<_>>()).await?;
        Ok(Policy::new(goal.delete_data.clone(), protection, declared, state).with_holdings(holdings))
    }

    fn session<'a>(
        &'a self,
        plan: &'a Plan,
        state: &'a State,
        project: &'a Project,
        settings: &'a Settings,
    ) -> Session<'a> {
        Session { plan, state, sites: &self.sites, secrets: &project.secrets, settings }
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
        self.run_if(project, goal, settings, |_, _| Ok(()), announce).await
    }

    /// The same, for a plan that `allows` has no objection to. It is asked again if the plan is made again under the lock.
    pub(crate) async fn run_if(
        &mut self,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
        allows: impl Fn(&Self, &Prepared) -> Result<(), Failure>,
        announce: impl FnOnce(&Summary),
    ) -> Result<(), Failure> {
        let has_changed = self.holds_lock();
        let result = self.carry_out(project, goal, settings, allows, announce, false).await;
        self.unlock(result.map_err(|failure| if has_changed { failure.after_changes() } else { failure })).await
    }

    /// One of a program's rounds. It keeps the lock if it takes it, and makes no revision.
    pub(crate) async fn run_round(
        &mut self,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
        announce: impl FnOnce(&Summary),
    ) -> Result<(), Failure> {
        self.carry_out(project, goal, settings, |_, _| Ok(()), announce, true).await?;
        if self.holds_lock() {
            self.observe().await?;
        }
        Ok(())
    }

    /// A value as far as it can be told before `goal` is carried out.
    pub(crate) async fn evaluate(
        &self,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
        value: &Json,
    ) -> Result<Resolved, Failure> {
        let Prepared { plan, previewed, moved, .. } = self.prepare(project, goal, settings).await?;
        Ok(self.session(&plan, moved.as_ref().unwrap_or(&self.state), project, settings).evaluate(previewed, value))
    }

    pub(crate) fn holds_lock(&self) -> bool {
        self.lock.is_some()
    }

    /// Frees the lock if it is held. A failure to do so counts where `result` is none.
    pub(crate) async fn unlock<T>(&mut self, result: Result<T, Failure>) -> Result<T, Failure> {
        let released = match self.lock.take() {
            Some(lock) => lock.release().await,
            None => Ok(()),
        };
        result.and_then(|value| released.map(|()| value).map_err(|error| Failure::from(error).after_changes()))
    }

    async fn carry_out(
        &mut self,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
        allows: impl Fn(&Self, &Prepared) -> Result<(), Failure>,
        announce: impl FnOnce(&Summary),
        is_round: bool,
    ) -> Result<(), Failure> {
        let mut prepared = self.prepare(project, goal, settings).await?;
        allows(self, &prepared)?;
        let has_leftovers = self.position.is_unfinished() || self.backend.has_leftovers(&self.state);
        if !prepared.previewed.writes
            && (is_round || !has_leftovers && !self.holds_lock() && !self.completes_a_run(goal))
        {
            announce(&prepared.summary);
            let settings = for_plan(settings, &prepared.plan, &prepared.policy, goal, project);
            let journal = Journal::new(&*self.backend, self.state.clone(), self.position);
            journal
                .close(Error::failed("the deployment changed while this run looked at it").hint("run it again"))
                .await;
            return outcome(
                self.session(&prepared.plan, &self.state, project, &settings)
                    .execute(prepared.previewed, &journal)
                    .await,
            );
        }
        if !self.holds_lock() {
            self.lock = Some(self.backend.lock(&lease::this_process()).await?);
            // What was seen before the lock holds, unless another run was at work then or since.
            if has_leftovers || read_state(&*self.backend).await?.1 != self.position {
                self.observe().await?;
                prepared = self.prepare(project, goal, settings).await?;
                allows(self, &prepared)?;
            }
        }
        announce(&prepared.summary);
        let (report, state) = self.execute(prepared, project, goal, settings, is_round).await;
        self.state = state;
        outcome(report)
    }

    /// Whether success makes a revision although nothing changes, since the run that changed it did not succeed.
    fn completes_a_run(&self, goal: &Goal) -> bool {
        goal.names.is_empty() && goal.layers.is_empty() && goal.held.is_empty() && self.state.is_ahead_of_its_revision()
    }

    async fn execute(
        &self,
        prepared: Prepared,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
        is_round: bool,
    ) -> (Report, State) {
        let Prepared { plan, previewed, summary, moved, policy } = prepared;
        let settings =
            Settings { cancel: settings.cancel.child_token(), ..for_plan(settings, &plan, &policy, goal, project) };
        let before = moved.as_ref().unwrap_or(&self.state);
        let journal = Journal::new(&*self.backend, before.clone(), self.position);
        if moved.is_some()
            && let Err(error) = journal.rewrite().await
        {
            return (Report { errors: vec![error], ..Report::default() }, self.state.clone());
        }
        let secrets = before.secrets_with(&project.secrets);
        if secrets != before.secrets && !goal.down {
            journal.record(Update::Secrets(secrets));
        }

        let mut executing =
            std::pin::pin!(self.session(&plan, before, project, &settings).execute(previewed, &journal));
        let mut report = tokio::select! {
            report = &mut executing => report,
            Some(()) = OptionFuture::from(self.lock.as_ref().map(|lock| lock.lost())) => {
                settings.cancel.cancel();
                let (mut report, ()) = tokio::join!(executing, journal.close(lease::lost()));
                report.errors = vec![lease::lost()];
                report
            }
        };
        if !report.succeeded() {
            self.recover(&mut report, &settings).await;
        }
        if report.succeeded() && !is_round {
            journal.record(Update::Success(
                (summary.makes_revision || self.completes_a_run(goal)).then(|| revision(project, goal, &summary)),
            ));
        }

        let state = journal.with_state(State::clone);
        let finished = async {
            // Also before erasing: a run that is cut off there must find that the data's records are gone.
            if self.exists() || !state.records.is_empty() {
                journal.compact().await?;
            }
            match (state.records.is_empty(), report.succeeded()) {
                _ if is_round => Ok(()),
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

    async fn recover(&self, report: &mut Report, settings: &Settings) {
        // Whatever else went wrong then, did so because each change was refused.
        if self.backend.confirm_lock().await.is_err() {
            report.errors = vec![lease::lost()];
            return;
        }
        match self.backend.recover().await {
            Ok(done) => report.errors.last_mut().into_iter().for_each(|error| error.notes.extend(done.clone())),
            Err(error) => report.errors.push(error.redacted(&settings.redactor)),
        }
    }
}

fn revision(project: &Project, goal: &Goal, summary: &Summary) -> Revision {
    const MOST_NAMED: usize = 50;
    let (holder, command) = (lease::this_process(), if goal.down { "down" } else { "up" });
    let changed = summary.lines.iter().filter(|line| {
        line.action != Action::Keep
            && !["images.", "builds.", "network"].iter().any(|kind| line.entry.starts_with(kind))
    });
    Revision {
        number: summary.revision + 1,
        time: jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        by: format!("{}@{}", holder.user, holder.host),
        command: project.command.clone().unwrap_or_else(|| {
            [command.to_owned()].into_iter().chain(goal.names.clone()).collect::<Vec<_>>().join(" ")
        }),
        changed: changed.map(|line| line.description.clone()).take(MOST_NAMED).collect(),
        commit: project.folder.vcs.as_ref().map(|vcs| vcs.revision.clone()),
    }
}

fn for_plan(settings: &Settings, plan: &Plan, policy: &Arc<Policy>, goal: &Goal, project: &Project) -> Settings {
    Settings {
        folder: project.place.connection.folder.clone(),
        policy: Arc::clone(policy),
        named: plan.ops.iter().map(|op| &op.id).filter(|op| goal.names(op)).cloned().collect(),
        ..settings.clone()
    }
}

fn outcome(report: Report) -> Result<(), Failure> {
    if report.succeeded() { Ok(()) } else { Err(Failure::During(report)) }
}
