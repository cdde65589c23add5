//! Collects problems, so that lowering can go on past one and report them all.

use shipway_schema::Problem;

/// Why a lookup or a check has no value to give.
pub(crate) enum Failure {
    Problem(Box<Problem>),
    /// It depends on something whose own problem is reported where that is declared.
    ReportedElsewhere,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(Box::new(problem))
    }
}

pub(crate) type Checked<T> = Result<T, Failure>;

#[derive(Default)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    pub fn report(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    /// Gives the value, or reports why there is none.
    pub fn accept<T>(&mut self, checked: Checked<T>) -> Option<T> {
        match checked {
            Ok(value) => Some(value),
            Err(Failure::Problem(problem)) => {
                self.report(*problem);
                None
            }
            Err(Failure::ReportedElsewhere) => None,
        }
    }

    pub fn into_vec(self) -> Vec<Problem> {
        self.0
    }
}
