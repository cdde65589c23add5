use shipway_exec::{Error, ErrorKind, Report};
use shipway_schema::{Problem, Sources};

/// Why a command did not do what was asked.
#[derive(Debug)]
pub enum Failure {
    /// The input is wrong. Nothing was changed.
    Input(Vec<Problem>, Sources),
    /// Nothing was changed.
    Before(Vec<Error>),
    /// The run began, and did not succeed.
    During(Report),
}

impl Failure {
    /// Puts the problems in the order of their places. A mistake that shows in several environments, or for several
    /// resources of one provider, is one mistake.
    pub fn input(mut problems: Vec<Problem>, sources: Sources) -> Self {
        problems.sort();
        problems.dedup_by(|one, other| one.span == other.span && one.message == other.message);
        Self::Input(problems, sources)
    }

    /// The same failure, in a run that has changed something already.
    pub fn after_changes(self) -> Self {
        let as_error =
            |problem: Problem| Error { hint: problem.label.or(problem.hint), ..Error::failed(problem.message) };
        match self {
            Self::During(_) => self,
            Self::Before(errors) => Self::During(Report::of(errors)),
            Self::Input(problems, _) => Self::During(Report::of(problems.into_iter().map(as_error).collect())),
        }
    }

    /// Whether the input was bad or the request refused, as opposed to a failure of the deploy or the target.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Input(..) => true,
            Self::Before(errors) => errors.iter().all(|error| error.kind == ErrorKind::Refused),
            Self::During(_) => false,
        }
    }

    /// None where the input is wrong.
    pub fn errors(&self) -> &[Error] {
        match self {
            Self::Input(..) => &[],
            Self::Before(errors) | Self::During(Report { errors, .. }) => errors,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Before(vec![error])
    }
}

impl From<Vec<Problem>> for Failure {
    fn from(problems: Vec<Problem>) -> Self {
        Self::Input(problems, Sources::default())
    }
}
