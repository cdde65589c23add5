//! Carries out a plan that was prepared, and leaves the state and the target tidy.

use futures::future::OptionFuture;
use shipway_exec::{Error, Journal, Previewed, Reason, Report, Session, Settings};
use shipway_ops::lease;
use shipway_schema::{Action, Goal, Section};
use shipway_state::{Command, Revision, State, Update};

use crate::{Deployed, Desired, Prepared, Summary};

/// What follows the plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The run ends, with a revision if it has changed something.
    Revision,
    /// Another plan of the same run.
    MoreToCome,
}

/// Makes sure, with no lock, that all of a plan that changes nothing is ready.
pub(crate) async fn confirm(deployed: &Deployed, desired: &Desired, prepared: Prepared) -> Report {
    let Prepared { plan, previewed, settings, .. } = prepared;
    let journal = Journal::new(&*deployed.backend, deployed.state.clone(), deployed.position);
    journal.close(Error::failed("the deployment changed while this run looked at it").hint("run it again")).await;
    let session = Session {
        plan: &plan,
        state: &deployed.state,
        sites: &deployed.sites,
        secrets: &desired.secrets,
        settings: &settings,
    };
    shipway_exec::execute(session, previewed, &journal).await
}

/// The deployment's lock must be held.
pub(crate) async fn execute(deployed: &mut Deployed, desired: &Desired, prepared: Prepared, ending: Ending) -> Report {
    let Prepared { plan, summary, previewed, settings, moved } = prepared;
    // Losing the lock stops this plan, and is not the user's interrupt.
    let settings = Settings { cancel: settings.cancel.child_token(), ..settings };
    let before = moved.as_ref().unwrap_or(&deployed.state);
    let journal = Journal::new(&*deployed.backend, before.clone(), deployed.position);
    if moved.is_some()
        && let Err(error) = journal.rewrite().await
    {
        return Report::of(vec![error]);
    }
    let secrets = before.secrets_with(&desired.secrets);
    if secrets != before.secrets && !desired.goal.down {
        journal.record(Update::Secrets(secrets));
    }

    let session =
        Session { plan: &plan, state: before, sites: &deployed.sites, secrets: &desired.secrets, settings: &settings };
    let mut report = execute_while_locked(deployed, session, previewed, &journal).await;
    if !report.succeeded() {
        recover(deployed, &mut report, &settings).await;
    } else if ending == Ending::Revision {
        let makes_revision = summary.makes_revision || completes_an_earlier_run(deployed, &desired.goal);
        let revision = makes_revision.then(|| Revision {
            commit: desired.commit.clone(),
            ..next_revision(&deployed.state, desired.command.clone(), changed_entries(&summary))
        });
        journal.record(Update::Success(revision));
    }

    let state = journal.with_state(State::clone);
    if let Err(error) = conclude(deployed, &journal, &state, &report, ending).await
        && !report.errors.contains(&error)
    {
        report.errors.push(error.redacted(&settings.redactor));
    }
    deployed.state = state;
    report
}

async fn execute_while_locked<'a>(
    deployed: &Deployed,
    session: Session<'a>,
    previewed: Previewed,
    journal: &'a Journal<'a>,
) -> Report {
    let mut executing = std::pin::pin!(shipway_exec::execute(session, previewed, journal));
    tokio::select! {
        report = &mut executing => report,
        Some(()) = OptionFuture::from(deployed.lock.as_ref().map(|lock| lock.lost())) => {
            session.settings.cancel.cancel();
            let (report, ()) = tokio::join!(executing, journal.close(lease::lost()));
            Report { errors: vec![lease::lost()], ..report }
        }
    }
}

/// Lets the backend bring back what one op stopped and another did not replace.
async fn recover(deployed: &Deployed, report: &mut Report, settings: &Settings) {
    // Whatever else went wrong then, did so because each change was refused.
    if deployed.backend.confirm_lock().await.is_err() {
        report.errors = vec![lease::lost()];
        return;
    }
    match deployed.backend.recover().await {
        Ok(done) => {
            if let Some(last) = report.errors.last_mut() {
                last.notes.extend(done);
            }
        }
        Err(error) => report.errors.push(error.redacted(&settings.redactor)),
    }
}

/// Stores the state as one snapshot, and removes what is of no more use.
async fn conclude(
    deployed: &Deployed,
    journal: &Journal<'_>,
    state: &State,
    report: &Report,
    ending: Ending,
) -> Result<(), Error> {
    // Also before erasing: a run that is cut off there must find that the data's records are gone.
    if deployed.exists() || !state.records.is_empty() {
        journal.compact().await?;
    }
    let has_lost_lock = report.errors.iter().any(|error| error.reason == Reason::LockLost);
    if ending == Ending::MoreToCome || has_lost_lock {
        Ok(())
    } else if state.records.is_empty() {
        deployed.backend.erase().await
    } else if report.succeeded() {
        deployed.backend.sweep(state).await
    } else {
        Ok(())
    }
}

/// Whether success makes a revision although nothing changes, since the run that changed it did not succeed.
pub(crate) fn completes_an_earlier_run(deployed: &Deployed, goal: &Goal) -> bool {
    goal.is_whole() && deployed.state.is_ahead_of_its_revision()
}

fn changed_entries(summary: &Summary) -> Vec<String> {
    const MOST_NAMED: usize = 50;
    let changed = summary.lines.iter().filter(|line| line.action != Action::Keep);
    let notable = changed.filter(|line| !line.entry.is_of_an_image() && line.entry.section() != Section::Network);
    notable.map(|line| line.description.clone()).take(MOST_NAMED).collect()
}

fn next_revision(state: &State, command: Command, changed: Vec<String>) -> Revision {
    let holder = lease::this_process();
    Revision {
        number: state.revision + 1,
        time: jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        by: format!("{}@{}", holder.user, holder.host),
        command,
        changed,
        commit: None,
    }
}
