//! When a job runs, and what becomes of the runs that are in the target already.

use std::time::Duration;

use shipway_exec::{Action, Detail, Preview, Run};

use crate::differences;

/// One run of a job, as the target has it.
#[derive(Debug, Clone)]
pub struct JobRun<H> {
    pub handle: H,
    pub age: Age,
    pub state: RunState,
    /// The timeout that it was started with.
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Age {
    /// It has the spec that is wanted.
    Current,
    /// It is this job's, with an earlier spec.
    Outdated,
    /// It is of a job that has left the stack, which may be this one under its old name.
    Undeclared,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunState {
    /// An init container runs, and nothing will start the job's own after it.
    Orphaned,
    Running,
    Succeeded,
    /// It has failed, or was never started.
    Over,
}

impl RunState {
    pub(super) fn is_working(self) -> bool {
        matches!(self, Self::Orphaned | Self::Running)
    }
}

/// What the record and the command line say of a job.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Intent {
    /// It is manual or scheduled.
    pub is_on_demand: bool,
    pub is_named: bool,
    /// Some spec of it has succeeded.
    pub has_succeeded: bool,
    /// That was this spec, and nothing was tried since.
    pub is_unchanged: bool,
    /// A run began it and recorded no success.
    pub is_unfinished: bool,
    /// That run had this very spec.
    pub resumes: bool,
}

/// Why a job runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    First,
    Named,
    LastRunFailed,
    Changed,
}

impl Intent {
    pub fn of(run: &Run<'_>) -> Self {
        Self {
            is_on_demand: run.op().runs_on_demand(),
            is_named: run.is_named(),
            has_succeeded: run.recorded_outputs().is_some(),
            is_unchanged: run.is_unchanged(),
            is_unfinished: run.is_unfinished(),
            resumes: run.resumes(),
        }
    }

    /// `None` if it does not run.
    pub fn trigger(self) -> Option<Trigger> {
        if self.is_on_demand {
            self.is_named.then_some(Trigger::Named)
        } else if self.is_unchanged {
            None
        } else if !self.has_succeeded {
            Some(Trigger::First)
        } else if self.is_unfinished {
            Some(Trigger::LastRunFailed)
        } else {
            Some(Trigger::Changed)
        }
    }

    /// The run to wait for in the place of a new one: one that a cut-off deploy started, and that has not failed.
    pub fn resumable<H>(self, runs: &[JobRun<H>]) -> Option<usize> {
        let takes_a_success = self.resumes && self.trigger() != Some(Trigger::Named);
        runs.iter().position(|run| {
            let goes_on = run.state == RunState::Running || run.state == RunState::Succeeded && takes_a_success;
            run.age == Age::Current && goes_on
        })
    }
}

pub(super) fn preview(run: &Run<'_>) -> Preview {
    match Intent::of(run).trigger() {
        None => Preview::new(Action::None),
        Some(Trigger::First) => Preview::new(Action::Create),
        Some(Trigger::Named) => Preview::new(Action::Run).with([Detail::Named]),
        Some(Trigger::LastRunFailed) => Preview::new(Action::Run).with([Detail::LastRunFailed]),
        Some(Trigger::Changed) => Preview::new(Action::Run).with(differences::describe(&run.differences())),
    }
}

/// A run that is taken up again gets a timeout that was raised for it, and keeps its own if that was longer.
pub(super) fn resumed_timeout(own: Option<Duration>, todays: Duration) -> Duration {
    own.unwrap_or_default().max(todays)
}

/// An earlier run is judged by the timeout that it was started with. Where the target lacks that, the record has it.
pub(super) fn earlier_timeout(own: Option<Duration>, recorded: Option<Duration>, todays: Duration) -> Duration {
    own.or(recorded).unwrap_or(todays)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(age: Age, state: RunState) -> JobRun<()> {
        JobRun { handle: (), age, state, timeout: None }
    }

    fn succeeded_before() -> Intent {
        Intent { has_succeeded: true, ..Intent::default() }
    }

    fn cut_off() -> Intent {
        Intent { is_unfinished: true, resumes: true, ..succeeded_before() }
    }

    #[test]
    fn a_job_runs_at_first_and_then_once_for_each_change() {
        assert_eq!(Intent::default().trigger(), Some(Trigger::First));
        assert_eq!(Intent { is_unchanged: true, ..succeeded_before() }.trigger(), None);
        assert_eq!(succeeded_before().trigger(), Some(Trigger::Changed));
        assert_eq!(cut_off().trigger(), Some(Trigger::LastRunFailed));
    }

    #[test]
    fn naming_runs_a_manual_job_and_does_not_repeat_an_ordinary_one() {
        let named = Intent { is_named: true, is_unchanged: true, ..succeeded_before() };
        assert_eq!(named.trigger(), None);
        assert_eq!(Intent { is_on_demand: true, ..named }.trigger(), Some(Trigger::Named));
    }

    #[test]
    fn a_manual_job_that_changed_or_failed_waits_to_be_named() {
        for intent in [Intent::default(), succeeded_before(), cut_off()] {
            assert_eq!(Intent { is_on_demand: true, ..intent }.trigger(), None);
        }
    }

    #[test]
    fn a_running_job_of_this_spec_is_awaited_whatever_the_record_says() {
        let runs = [found(Age::Outdated, RunState::Running), found(Age::Current, RunState::Running)];
        assert_eq!(Intent::default().resumable(&runs), Some(1));
    }

    #[test]
    fn a_success_counts_only_for_the_deploy_that_started_it() {
        let runs = [found(Age::Current, RunState::Succeeded)];
        assert_eq!(cut_off().resumable(&runs), Some(0));
        assert_eq!(succeeded_before().resumable(&runs), None);
        assert_eq!(Intent { is_on_demand: true, is_named: true, ..cut_off() }.resumable(&runs), None);
    }

    #[test]
    fn a_failed_orphaned_or_foreign_run_is_never_taken_up() {
        let runs = [
            found(Age::Current, RunState::Over),
            found(Age::Current, RunState::Orphaned),
            found(Age::Undeclared, RunState::Succeeded),
        ];
        assert_eq!(cut_off().resumable(&runs), None);
    }

    #[test]
    fn a_shorter_timeout_never_cuts_a_run_that_began_with_a_longer_one() {
        let short = Duration::from_secs(1);
        let long = Duration::from_secs(600);
        assert_eq!(resumed_timeout(Some(long), short), long);
        assert_eq!(resumed_timeout(Some(short), long), long);
        assert_eq!(earlier_timeout(Some(long), Some(short), short), long);
        assert_eq!(earlier_timeout(None, Some(long), short), long);
    }
}
