//! The order of a rollout's steps, and the way back when the new version does not become ready.

use async_trait::async_trait;
use shipway_exec::{Error, Outputs, Result};

/// One rollout of one service in one target. [`roll_out`] calls its steps in the order in which they stand here.
#[async_trait]
pub trait Rollout: Send + Sync {
    /// Makes what the new version needs. What serves is not disturbed, so a failure here needs no way back.
    async fn prepare(&mut self) -> Result<()>;

    /// Stops what cannot run beside the new version, in such a way that it can be started again.
    async fn stop_predecessors(&mut self) -> Result<()>;

    /// Starts the new version, and waits until it is ready. A target that has a rolling update of its own does it here.
    async fn start(&mut self) -> Result<()>;

    /// Sends the service's clients to the new version.
    async fn route(&mut self) -> Result<()>;

    /// Removes what has been replaced. Gives the op's outputs.
    async fn retire(&mut self) -> Result<Outputs>;

    /// What holds if [`Self::stop_predecessors`] or [`Self::start`] fails.
    fn fallback(&self) -> Fallback;

    /// Withdraws the new version, and brings back what served before.
    async fn go_back(&mut self) -> Result<Previous>;
}

/// What would become of a new version that is left as it is, before it is ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    /// It serves as soon as it is ready, and the next run waits for that.
    GoesOnAlone,
    /// It would idle beside the old one, or keep another tool's containers stopped.
    NeedsThisRun,
}

/// What serves once a rollout has gone back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Previous {
    /// There was no earlier version.
    Absent,
    StillServing,
    StartedAgain,
    /// Another tool's workload, by its title, which was to be adopted.
    GivenBack(String),
}

impl Previous {
    /// Adds to `error` what holds now.
    pub fn explain(&self, error: Error) -> Error {
        match self {
            Self::Absent => error,
            Self::StillServing => error.note("The previous version is still serving."),
            Self::StartedAgain => error.note("The previous version was started again, and is serving."),
            Self::GivenBack(title) => error.note(format!("{title} was not adopted: it is as it was, and is serving.")),
        }
    }

    /// The same for the result of going back, which may have failed too.
    pub fn explain_attempt(attempt: Result<Self>, error: Error) -> Error {
        match attempt {
            Ok(previous) => previous.explain(error),
            Err(second) => error.note(format!("The previous version could not be brought back: {second}.")),
        }
    }
}

/// A version that has failed always goes, or it would keep restarting and might go live with nobody watching. One that
/// was only interrupted may yet become ready.
fn goes_back(error: &Error, fallback: Fallback) -> bool {
    !error.is_interruption() || fallback == Fallback::NeedsThisRun
}

pub(super) async fn roll_out(rollout: &mut (dyn Rollout + '_)) -> Result<Outputs> {
    rollout.prepare().await?;
    let replace = async {
        rollout.stop_predecessors().await?;
        rollout.start().await
    };
    if let Err(error) = replace.await {
        if !goes_back(&error, rollout.fallback()) {
            return Err(error);
        }
        return Err(Previous::explain_attempt(rollout.go_back().await, error));
    }
    rollout.route().await?;
    rollout.retire().await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails at one step, and notes each that it is asked for.
    struct Scripted {
        fails_at: &'static str,
        error: Error,
        fallback: Fallback,
        previous: Result<Previous>,
        steps: Vec<&'static str>,
    }

    impl Scripted {
        fn failing_at(step: &'static str) -> Self {
            Self {
                fails_at: step,
                error: Error::failed("it crashed"),
                fallback: Fallback::GoesOnAlone,
                previous: Ok(Previous::StartedAgain),
                steps: Vec::new(),
            }
        }

        fn step(&mut self, step: &'static str) -> Result<()> {
            self.steps.push(step);
            if step == self.fails_at { Err(self.error.clone()) } else { Ok(()) }
        }

        /// The steps that were taken, and the notes of the error.
        async fn run(mut self) -> (String, Vec<String>) {
            let notes = roll_out(&mut self).await.err().map(|error| error.notes).unwrap_or_default();
            (self.steps.join(" "), notes)
        }
    }

    #[async_trait]
    impl Rollout for Scripted {
        async fn prepare(&mut self) -> Result<()> {
            self.step("prepare")
        }

        async fn stop_predecessors(&mut self) -> Result<()> {
            self.step("stop")
        }

        async fn start(&mut self) -> Result<()> {
            self.step("start")
        }

        async fn route(&mut self) -> Result<()> {
            self.step("route")
        }

        async fn retire(&mut self) -> Result<Outputs> {
            self.step("retire").map(|()| Outputs::new())
        }

        fn fallback(&self) -> Fallback {
            self.fallback
        }

        async fn go_back(&mut self) -> Result<Previous> {
            self.steps.push("back");
            self.previous.clone()
        }
    }

    #[tokio::test]
    async fn the_old_version_goes_only_after_the_new_one_has_its_clients() {
        assert_eq!(Scripted::failing_at("").run().await.0, "prepare stop start route retire");
    }

    #[tokio::test]
    async fn a_failure_to_prepare_stops_nothing() {
        assert_eq!(Scripted::failing_at("prepare").run().await.0, "prepare");
    }

    #[tokio::test]
    async fn a_version_that_fails_gets_no_client_and_the_error_says_what_serves() {
        let (steps, notes) = Scripted::failing_at("start").run().await;
        assert_eq!(steps, "prepare stop start back");
        assert_eq!(notes, ["The previous version was started again, and is serving."]);
    }

    #[tokio::test]
    async fn a_predecessor_that_was_half_stopped_is_brought_back() {
        assert_eq!(Scripted::failing_at("stop").run().await.0, "prepare stop back");
    }

    #[tokio::test]
    async fn a_version_that_was_ready_is_not_withdrawn_for_a_later_failure() {
        assert_eq!(Scripted::failing_at("route").run().await.0, "prepare stop start route");
    }

    #[tokio::test]
    async fn an_interrupt_leaves_only_a_version_that_can_go_on_alone() {
        let interrupted =
            |fallback| Scripted { error: Error::interrupted(), fallback, ..Scripted::failing_at("start") };
        assert_eq!(interrupted(Fallback::GoesOnAlone).run().await.0, "prepare stop start");
        assert_eq!(interrupted(Fallback::NeedsThisRun).run().await.0, "prepare stop start back");
    }

    #[tokio::test]
    async fn a_failure_on_the_way_back_is_told_beside_the_first() {
        let rollout = Scripted { previous: Err(Error::failed("its image is gone")), ..Scripted::failing_at("start") };
        assert_eq!(rollout.run().await.1, ["The previous version could not be brought back: its image is gone."]);
    }
}
