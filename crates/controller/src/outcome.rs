//! How a run for a Shipment ended.

use shipway_engine::Failure;
use shipway_exec::Reason;
use shipway_schema::package::Resolution;

const LONGEST_MESSAGE: usize = 1000;

/// The `reason` of a Shipment's conditions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Deployed,
    FetchFailed,
    DeployFailed,
    Conflict,
    Empty,
    NeedsDocker,
    Refused,
}

impl Ending {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deployed => "Deployed",
            Self::FetchFailed => "FetchFailed",
            Self::DeployFailed => "DeployFailed",
            Self::Conflict => "Conflict",
            Self::Empty => "Empty",
            Self::NeedsDocker => "NeedsDocker",
            Self::Refused => "Refused",
        }
    }

    /// None for a failure that may pass.
    fn of_refusal(failure: &Failure) -> Option<Self> {
        let has = |reason| failure.errors().iter().any(|error| error.reason == reason);
        if !failure.is_refusal() || has(Reason::Locked) {
            None
        } else if has(Reason::PackageConflict) {
            Some(Self::Conflict)
        } else if has(Reason::NothingToDeploy) {
            Some(Self::Empty)
        } else if has(Reason::NoLocalEngine) {
            Some(Self::NeedsDocker)
        } else {
            Some(Self::Refused)
        }
    }
}

pub(crate) struct Outcome {
    pub ending: Ending,
    pub message: String,
    /// None if they could not be fetched.
    pub packages: Option<Vec<PackageOutcome>>,
    /// Whether it changed anything.
    pub altered: bool,
}

pub(crate) struct PackageOutcome {
    pub resolution: Resolution,
    pub is_ready: bool,
}

impl Outcome {
    /// `stage` is the ending unless the failure is a refusal.
    pub fn failed(failure: &Failure, stage: Ending) -> Self {
        let messages: Vec<_> = match failure {
            Failure::Input(problems, _) => problems.iter().map(|problem| problem.message.as_str()).collect(),
            _ => failure.errors().iter().map(|error| error.message.as_str()).collect(),
        };
        Self {
            ending: Ending::of_refusal(failure).unwrap_or(stage),
            message: messages.join("; ").chars().take(LONGEST_MESSAGE).collect(),
            packages: None,
            altered: false,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ending == Ending::Deployed
    }

    /// Whether trying again would not help until something changes.
    pub fn is_stalled(&self) -> bool {
        !matches!(self.ending, Ending::Deployed | Ending::FetchFailed | Ending::DeployFailed)
    }
}

#[cfg(test)]
mod tests {
    use shipway_exec::Error;

    use super::*;

    fn ending(error: Error) -> Ending {
        Outcome::failed(&error.into(), Ending::DeployFailed).ending
    }

    #[test]
    fn a_refusal_stalls_unless_it_is_for_the_lock() {
        assert_eq!(ending(Error::refused("no")), Ending::Refused);
        assert_eq!(ending(Error::refused("no").because(Reason::PackageConflict)), Ending::Conflict);
        assert_eq!(ending(Error::refused("no").because(Reason::Locked)), Ending::DeployFailed);
        assert_eq!(ending(Error::failed("no")), Ending::DeployFailed);
    }

    #[test]
    fn a_packages_own_words_do_not_change_the_reason() {
        assert_eq!(ending(Error::refused("service \"is locked by\" has two versions")), Ending::Refused);
    }
}
